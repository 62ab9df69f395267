"""Notices, while the pilot can still act, that the survey is not seeing what it should."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from crackwatch.arrays import Grey, Points
from crackwatch.capture.frame import Frame
from crackwatch.model.geometry import bounds, resampled
from crackwatch.model.keyframe import Keyframe
from crackwatch.model.patch import Patch
from crackwatch.stitch.footprint import Footprint
from crackwatch.stitch.sharpness import BLURRED_BELOW, DARK_BELOW, Clarity
from crackwatch.stitch.surface_map import SurfaceMap

_LASTING_S = 1.5
_FROZEN_BELOW = 0.03  # mean change in grey levels; a working sensor's noise alone gives more
_SAME_PICTURE_BELOW = 1.0  # an encoder that refreshes a frozen picture changes it a little
_ADVICE = {
    "dark": "The picture is too dark to show cracks. Add light or exposure.",
    "blur": "The picture is blurred. Slow down, or check the focus.",
    "frozen": "The camera's picture is frozen. Hold still until it moves again.",
}


@dataclass(frozen=True)
class Alert:
    kind: str
    text: str
    details: dict[str, Any] = field(default_factory=dict)


class PictureWatch:
    """Raises one alert for each lasting spell of darkness or blur, or of a live picture that has frozen."""

    def __init__(self, *, live: bool) -> None:
        self.fault: str | None = None
        self._live = live
        self._seen: str | None = None
        self._since_s = 0.0
        self._last: Grey | None = None
        self._still: Grey | None = None  # the last picture that repeated

    def _is_frozen(self, grey: Grey) -> bool:
        sample, last = grey[::16].copy(), self._last

        def within(other: Grey | None, limit: float) -> bool:
            return (
                other is not None
                and other.shape == sample.shape
                and cv2.norm(sample, other, cv2.NORM_L1) < limit * sample.size
            )

        self._last = sample
        if within(last, _FROZEN_BELOW):
            self._still = sample
        elif not within(self._still, _SAME_PICTURE_BELOW):
            self._still = None
        return self._still is not None

    def step(self, frame: Frame, clarity: Clarity) -> Iterator[Alert]:
        position_s, frozen = frame.position_s, self._live and self._is_frozen(frame.grey)
        faults = {
            "dark": clarity.brightness < DARK_BELOW,
            "frozen": frozen,
            "blur": clarity.sharpness < BLURRED_BELOW,
        }
        seen = next((name for name, present in faults.items() if present), None)
        if seen != self._seen:
            self._seen, self._since_s = seen, position_s
        if seen != self.fault and position_s - self._since_s >= _LASTING_S:
            self.fault = seen
            if seen:
                yield Alert(seen, _ADVICE[seen], {"position_s": round(self._since_s, 2)})


class MapWatch:
    """Raises an alert when tracking is lost, concrete goes by in poor pictures, or two lanes leave a strip unseen."""

    def __init__(self, surface: SurfaceMap) -> None:
        self._map = surface
        self._beside_gap = self._lost = False
        self._poor_keyframes = 0  # in a row

    def step(self, keyframe: Keyframe, previous: Keyframe | None, *, tracked: bool) -> Iterator[Alert]:
        patches = self._map.patches_of(keyframe.id)
        longest, face = max(len(self._map.members(patch.face.id)) for patch in patches), patches[0].face.id
        if previous and previous.subject == keyframe.subject and longest == 1 and not tracked:
            if keyframe.photo:
                yield Alert("photo_not_joined", f"{keyframe.photo} overlaps no earlier photo.", {"segment": face})
            elif not self._lost:
                self._lost = True
                text = "Tracking is lost. Go back over concrete already seen, so that the pieces join."
                yield Alert("lost_tracking", text, {"segment": face})
        self._lost &= longest < 3

        poor = keyframe.condition != "legible"
        self._poor_keyframes = (self._poor_keyframes + 1) * poor
        # The neighbours of a single poor keyframe show what it does.
        if poor and (keyframe.photo or (self._poor_keyframes == 2 and longest > 1)):
            what = keyframe.photo or "This stretch"
            text = f"{what} is too {keyframe.condition} to count as inspected. Go over it again."
            yield Alert("not_inspected", text, {"segment": face, "box": patches[0].box.round().tolist()})

        gaps = self._gaps_beside(patches[0])
        if gaps and not self._beside_gap:
            details = {"segment": face, "box": bounds(np.vstack(gaps)).round().tolist()}
            yield Alert("missed_strip", "A strip beside this lane was missed. Fly the lanes closer.", details)
        self._beside_gap = bool(gaps)

    def _gaps_beside(self, patch: Patch) -> list[Points]:
        reach = min(patch.keyframe.size) * patch.units_per_px
        nearby = self._map.near(patch.face.id, patch.box, reach)
        return (
            [gap for gap in Footprint.seen(nearby).gaps() if _borders(gap, patch, reach / 20)]
            if len(nearby) > 3
            else []
        )


def _borders(gap: Points, patch: Patch, within: float) -> bool:
    outline = (patch.outline - patch.middle).astype(np.float32)
    return any(
        cv2.pointPolygonTest(outline, point, True) > -within
        for point in resampled(np.vstack([gap, gap[:1]]) - patch.middle, 2 * within).tolist()
    )
