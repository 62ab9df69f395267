"""Fine-tunes the shipped models on a user's photos, and measures them on held-out ones before and after."""

import json
import logging
from pathlib import Path
from typing import Any

from crackwatch.config import Settings, load_settings
from crackwatch.errors import CrackwatchError
from crackwatch_export.checkpoint import SHIPPED, Checkpoint
from crackwatch_export.data.areas import sources as area_sources
from crackwatch_export.data.labels import Labels
from crackwatch_export.data.samples import own_sources
from crackwatch_export.evaluation.report import score_set
from crackwatch_export.onnx_export import export
from crackwatch_export.plans import area_classes, area_plan, class_names, dense_plan
from crackwatch_export.training import Budget, train

_log = logging.getLogger(__name__)
_HELD_OUT = 0.2
_RECALL_NOISE = 0.01
_PACE = 0.15  # of the learning rate that trains from scratch


def finetune(photos: list[Labels], out: Path, minutes: float, segmenter: str) -> None:
    cracked = [index for index, photo in enumerate(photos) if photo.crack().any()]
    has_areas = len(classes := class_names(photos)) > 1
    labelled = (
        cracked if len(cracked) > 1 else [index for index, each in enumerate(photos) if each.masks or each.bare_boxes]
    )
    if len(labelled) < 2 or not (has_areas or len(cracked) > 1):
        raise CrackwatchError("fine-tuning needs at least two photos with outlined cracks or areas: one is held out")
    # The last ones, not a random few: neighbouring photos often show the same concrete.
    cut = labelled[-max(round(_HELD_OUT * len(labelled)), 1)]
    kept, held_out = photos[:cut], photos[cut:]
    _log.info("Training on %d photos, holding out %d. Classes: %s.", len(kept), len(held_out), ", ".join(classes))
    out.mkdir(parents=True, exist_ok=True)
    roles = {"segmenter": (segmenter, 0.6), "detector": ("yolo11n-simam", 0.4)} if len(cracked) > 1 else {}
    roles |= {"areas": ("area-net", 0.7)} if has_areas else {}
    before = _figures("before", held_out, Settings(segmenter=segmenter), out)
    for role, (name, share) in roles.items():
        path = out / f"{role}.pt"
        state = Checkpoint.begin(
            name, path, area_classes(classes) if role == "areas" else classes, SHIPPED / f"{name}.pt"
        )
        if role == "areas":
            plan = area_plan(state.network, area_sources.own_sources(kept, state.classes), state.step)
        else:
            pace = _PACE if len(state.classes) == 1 else 0.5
            plan = dense_plan(state.network, own_sources(kept, classes), state.step, pace)
        train(
            state, plan, Budget(minutes=minutes * share / sum(each for _, each in roles.values()), cool_down=0.5), path
        )
        export(state, path.with_suffix(".onnx"))
    tuned = {role: str(out / f"{role}.onnx") for role in sorted(roles)}
    figures = {
        "before": before,
        "after": _figures("after", held_out, load_settings(**{"segmenter": segmenter} | tuned), out),
    }
    (out / "figures.json").write_text(json.dumps({"format": 1, **figures}, indent=1), "utf-8")
    print(f"On {len(held_out)} held-out photos:", *verdict(**figures, tuned=tuned), sep="\n")


def _figures(name: str, photos: list[Labels], settings: Settings, out: Path) -> dict[str, Any]:
    scored = score_set(name, lambda: photos, [settings.segmenter], settings, out)
    return {**scored["segmenters"][settings.segmenter], "classes": scored["classes"], "areas": scored["areas"]}


def verdict(before: dict[str, Any], after: dict[str, Any], tuned: dict[str, str]) -> list[str]:
    """Models that find fewer cracks are never recommended, whatever else they have learned."""

    def change(name: str, first: dict[str, float], last: dict[str, float], keys: tuple[str, ...]) -> str:
        changes = (f"{key} {first.get(key, 0):.3f} before, {last.get(key, 0):.3f} after" for key in keys)
        return f"  {name}: {'; '.join(changes)}"

    def total_iou(figures: dict[str, Any]) -> float:
        return float(sum(own["iou"] for own in figures["areas"].values()))

    first, last = before["centreline"], after["centreline"]
    lines, worse = [change("crack", first, last, ("f1", "recall"))] * ("segmenter" in tuned), set[str]()
    if "areas" in tuned:
        lines += [change(kind, before["areas"].get(kind, {}), own, ("iou",)) for kind, own in after["areas"].items()]
        if total_iou(after) <= total_iou(before):
            lines, worse = (
                [*lines, "The new area model is no better. Train for more minutes, or label more."],
                {"areas"},
            )
    if "segmenter" in tuned and last["recall"] < first["recall"] - _RECALL_NOISE:
        lines.append("The new crack models miss more cracks. Keep the shipped ones, or train for more minutes.")
        worse |= {"segmenter", "detector"}
    elif "segmenter" in tuned and last["f1"] < first["f1"]:
        lines.append("The shipped crack models did better. Keep them, or label more photos.")
        worse |= {"segmenter", "detector"}
    options = " ".join(f"--{role} {path}" for role, path in tuned.items() if role not in worse)
    return lines + [f"To fly with the better ones: crackwatch run SOURCE --out DIR {options}"] * bool(options)
