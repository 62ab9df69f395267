"""Fine-tunes the shipped models on a user's photos, and measures them on held-out ones before and after."""

import json
import logging
from pathlib import Path
from typing import Any

from crackwatch.config import Settings
from crackwatch.errors import CrackwatchError
from crackwatch_export.checkpoint import SHIPPED, Checkpoint
from crackwatch_export.data.labels import Labels
from crackwatch_export.data.samples import own_sources
from crackwatch_export.evaluation.report import score_set
from crackwatch_export.onnx_export import export
from crackwatch_export.plans import class_names, dense_plan
from crackwatch_export.training import Budget, train

_log = logging.getLogger(__name__)
_HELD_OUT = 0.2
_RECALL_NOISE = 0.01
_PACE = 0.15  # of the learning rate that trains from scratch


def finetune(photos: list[Labels], out: Path, minutes: float, segmenter: str) -> None:
    cracked = [index for index, photo in enumerate(photos) if photo.crack().any()]
    if len(cracked) < 2:
        raise CrackwatchError("fine-tuning needs at least two photos with outlined cracks: one is held out")
    # The last ones, not a random few: neighbouring photos often show the same concrete.
    cut = cracked[-max(round(_HELD_OUT * len(cracked)), 1)]
    kept, held_out, classes = photos[:cut], photos[cut:], class_names(photos)
    _log.info("Training on %d photos, holding out %d. Classes: %s.", len(kept), len(held_out), ", ".join(classes))
    out.mkdir(parents=True, exist_ok=True)
    before = score_set("before", lambda: held_out, [segmenter], Settings(), out)
    for role, name, share in (("segmenter", segmenter, 0.6), ("detector", "yolo11n-simam", 0.4)):
        path = out / f"{role}.pt"
        state = Checkpoint.begin(name, path, classes, SHIPPED / f"{name}.pt")
        plan = dense_plan(
            state.network, own_sources(kept, classes), state.step, _PACE if len(state.classes) == 1 else 0.5
        )
        train(state, plan, Budget(minutes=minutes * share, cool_down=0.5), path)
        export(state, path.with_suffix(".onnx"))
    tuned = str(out / "segmenter.onnx")
    after = score_set("after", lambda: held_out, [tuned], Settings(detector=str(out / "detector.onnx")), out)
    figures = {
        "before": before["segmenters"][segmenter] | {"classes": before["classes"]},
        "after": after["segmenters"][tuned] | {"classes": after["classes"]},
    }
    (out / "figures.json").write_text(json.dumps({"format": 1, **figures}, indent=1), "utf-8")
    print(f"On {len(held_out)} held-out photos:", *verdict(**figures, out=out), sep="\n")


def verdict(before: dict[str, Any], after: dict[str, Any], out: Path) -> list[str]:
    """Models that find fewer cracks are never recommended, whatever else they have learned."""

    def change(name: str, first: dict[str, float], last: dict[str, float], keys: tuple[str, ...]) -> str:
        changes = (f"{key} {first.get(key, 0):.3f} before, {last.get(key, 0):.3f} after" for key in keys)
        return f"  {name}: {'; '.join(changes)}"

    first, last = before["centreline"], after["centreline"]
    others = [name for name in after["classes"] if name != "crack"]
    lines = [change("crack", first, last, ("f1", "recall"))]
    lines += [
        change(name, before["classes"].get(name, {}), after["classes"][name], ("mAP50", "recall")) for name in others
    ]
    if last["recall"] < first["recall"] - _RECALL_NOISE:
        return [*lines, "The new models miss more cracks. Keep the shipped ones, or train for more minutes."]
    if last["f1"] < first["f1"] and not others:
        return [*lines, "The shipped models did better. Keep them, or label more photos."]
    models = f"--detector {out / 'detector.onnx'} --segmenter {out / 'segmenter.onnx'}"
    return [*lines, f"To fly with them: crackwatch run SOURCE --out DIR {models}"]
