"""What a survey was made with. A run that continues it must agree, since it would change only a part."""

import json
import shlex
from typing import Any

from crackwatch.config import CrackSettings, GradingSettings, Settings
from crackwatch.errors import CrackwatchError
from crackwatch.survey.store import Store, StoredSource

SCALE_KEYS = {"mm_per_px", "marker_mm", "standoff_m", "focal_px", "focal_35mm"}
_MODELS_OWN = {"gate", "threshold", "min_confidence"}


def grading_of(store: Store) -> GradingSettings:
    stated = [
        *(source.setup["grading"] for source in store.sources()),
        *(json.loads(detail) for _, detail in store.edits("grading", "survey")),
    ]
    return GradingSettings(**stated[-1] if stated else {})


def _differing(given: dict[str, Any], stored: dict[str, Any]) -> str | None:
    return next((key for key, value in given.items() if value is not None and value != stored.get(key)), None)


def continued(store: Store, asked: Settings, settings: Settings, segmenter: str) -> Settings:
    """`settings` with the survey's own grading and limits. `asked` tells which ones the user has stated."""
    if not (sources := store.sources()):
        return settings
    grading, limits = grading_of(store), sources[-1].setup["cracks"]
    if key := _differing(asked.grading.model_dump(exclude_unset=True), grading.model_dump()):
        raise CrackwatchError(
            f"{store.folder} is graded with another grading.{key}; change that everywhere with: "
            f"crackwatch edit {shlex.quote(str(store.folder))} --config FILE"
        )
    if key := _differing(asked.cracks.model_dump(exclude_unset=True), limits):
        raise CrackwatchError(
            f"{store.folder} was surveyed with cracks.{key} at {limits.get(key)}; keep that, or choose another --out"
        )
    same_model = sources[-1].setup["segmenter"] == segmenter
    kept = {key: value for key, value in limits.items() if key not in _MODELS_OWN or same_model}
    return settings.model_copy(
        update={"grading": grading, "cracks": CrackSettings(**settings.cracks.model_dump() | kept)}
    )


def check_same_source(store: Store, known: StoredSource, setup: dict[str, Any]) -> None:
    """Its frames are not read again, so another scale or name would not reach them."""
    edit = f"crackwatch edit {shlex.quote(str(store.folder))} --segment ID"
    # Format 1 did not record the scale's settings, but its first keyframe has the given one as a reading.
    scale = known.setup.get("scale") or setup["scale"] | {"mm_per_px": _first_scale(store, known)}
    if key := _differing(setup["scale"], scale):
        change = "--mm-per-px X"
    elif key := _differing(setup["subject"], known.setup["subject"]):
        change = f"--{key} {shlex.quote(setup['subject'][key])}"
    else:
        return
    raise CrackwatchError(
        f"{known.name} is already in {store.folder}, with another {key}; change that with: {edit} {change}"
    )


def _first_scale(store: Store, known: StoredSource) -> float | None:
    readings = (each.scale for each in store.surface_map().keyframes.values() if each.source == known.id)
    return next((reading.mm_per_px for reading in readings if reading and reading.source == "setting"), None)
