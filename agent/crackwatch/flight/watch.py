"""Notices, while the pilot can still act, that the survey is not seeing what it should."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from crackwatch.arrays import Grey, Mask, Points
from crackwatch.capture.frame import Frame
from crackwatch.model.cells import cell_centres, grown, opened
from crackwatch.model.geometry import bounds, project, resampled
from crackwatch.model.judgement import Condition
from crackwatch.model.keyframe import Keyframe
from crackwatch.model.patch import Patch
from crackwatch.stitch.coverage import is_covered
from crackwatch.stitch.footprint import Footprint
from crackwatch.stitch.legibility import spots
from crackwatch.stitch.sharpness import BLURRED_BELOW, DARK_BELOW, Clarity
from crackwatch.stitch.surface_map import SurfaceMap

_LASTING_S = 1.5
_FROZEN_BELOW = 0.03  # mean change in grey levels; a working sensor's noise alone gives more
_SAME_PICTURE_BELOW = 1.0  # an encoder that refreshes a frozen picture changes it a little
_ADVICE = {
    "dark": "The picture is too dark to show cracks. Add light or exposure.",
    "blur": "The picture is blurred. Slow down, or check the focus.",
    "frozen": "The camera's picture is frozen. Hold still until it moves again.",
    "vibration": "Vibration makes the picture unusable. Land, and check the propellers and the camera's dampers.",
    "flicker": "A lamp flickers, and its bands had to be evened out. Set the shutter to 1/100 s or 1/120 s.",
}
_DROPS = "There are drops or dirt on the lens. Wipe it before the next pass."
_NO_CONCRETE = "Nothing in the picture looks like concrete, so nothing counts. Point the camera at the concrete."
# What is wrong with a stretch or a photo, and what to do before going over it again.
_REMEDIES: dict[Condition, tuple[str, str]] = {
    "blurred": ("is too blurred", "Slow down, face it squarely and check the focus"),
    "dark": ("is too dark", "Add light or exposure"),
    "glare": ("is too burnt out by glare", "Lower the exposure or change the angle"),
    "damaged": ("lost too much video data", "Check the video link or the card"),
    "shaken": ("is too shaken", "Stop the vibration"),
}
_POOR_SHARE = 0.15  # of a picture
_REMEMBERED_KEYFRAMES = 8  # in these, a smooth patch of concrete moves on by more than its own width
_LEAST_DROP_CELLS, _DROP_RIM_CELLS = 3, 2
_FOREIGN_KEYFRAMES = 4  # in a row


@dataclass(frozen=True)
class Alert:
    kind: str
    text: str
    details: dict[str, Any] = field(default_factory=dict)


class PictureWatch:
    """Raises one alert for each lasting spell of darkness, vibration, blur or flicker, or of a frozen live picture."""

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

    def step(self, frame: Frame, clarity: Clarity, *, shaken: bool = False) -> Iterator[Alert]:
        position_s, frozen = frame.position_s, self._live and self._is_frozen(frame.grey)
        faults = {
            "dark": clarity.brightness < DARK_BELOW,
            "frozen": frozen,
            "vibration": shaken,
            "blur": clarity.sharpness < BLURRED_BELOW,
            "flicker": frame.flickers,
        }
        seen = next((name for name, present in faults.items() if present), None)
        if seen != self._seen:
            self._seen, self._since_s = seen, position_s
        if seen != self.fault and position_s - self._since_s >= _LASTING_S:
            self.fault = seen
            if seen:
                yield Alert(seen, _ADVICE[seen], {"position_s": round(self._since_s, 2)})


class LensWatch:
    """Finds drops and dirt: dull spots that keep their place in the picture while the concrete goes by."""

    def __init__(self) -> None:
        self._dull: deque[Mask] = deque(maxlen=_REMEMBERED_KEYFRAMES)
        self._spotted_keyframes = 0  # in a row

    def step(self, dull: Mask) -> Mask:
        """Takes a keyframe's dull spots, and gives the cells that drops hide. At first, every spot is suspect."""
        if self._dull and self._dull[-1].shape != dull.shape:
            self._dull.clear()
        self._dull.append(dull)
        # A bold crack shows through a drop, so most of the keyframes are enough.
        drops = opened(np.mean(self._dull, axis=0) > 0.6, _LEAST_DROP_CELLS)
        self._spotted_keyframes = (self._spotted_keyframes + 1) * bool(drops.any())
        return grown(drops, _DROP_RIM_CELLS)

    def alerts(self, frame: Frame) -> Iterator[Alert]:
        if self._spotted_keyframes == _REMEMBERED_KEYFRAMES:
            yield Alert("dirty_lens", _DROPS, {"position_s": round(frame.position_s, 2)})


class MapWatch:
    """Raises an alert when tracking is lost, concrete goes by in poor pictures, or two lanes leave a strip unseen."""

    def __init__(self, surface: SurfaceMap) -> None:
        self._map = surface
        self._beside_gap = self._lost = self._dazzled = False
        self._poor_keyframes = self._foreign_keyframes = 0  # in a row

    def step(self, keyframe: Keyframe, previous: Keyframe | None, *, tracked: bool) -> Iterator[Alert]:
        patches = self._map.patches_of(keyframe.id)
        main = max(patches, key=lambda patch: np.count_nonzero(patch.shown & patch.structure))
        longest, face = max(len(self._map.members(patch.face.id)) for patch in patches), main.face.id
        if previous and previous.subject == keyframe.subject and longest == 1 and not tracked:
            if keyframe.photo:
                yield Alert("photo_not_joined", f"{keyframe.photo} overlaps no earlier photo.", {"segment": face})
            elif not self._lost:
                self._lost = True
                text = "Tracking is lost. Go back over concrete already seen, so that the pieces join."
                yield Alert("lost_tracking", text, {"segment": face})
        self._lost &= longest < 3

        yield from self._unreadable(main, followed=longest > 1)
        yield from self._glare(main)
        foreign = all(patch.left_out.any() and not patch.usable.any() for patch in patches)
        self._foreign_keyframes = (self._foreign_keyframes + 1) * foreign
        if self._foreign_keyframes == _FOREIGN_KEYFRAMES:
            yield Alert("no_concrete", _NO_CONCRETE)

        gaps = self._gaps_beside(main)
        if gaps and not self._beside_gap:
            details = {"segment": face, "box": bounds(np.vstack(gaps)).round().tolist()}
            yield Alert("missed_strip", "A strip beside this lane was missed. Fly the lanes closer.", details)
        self._beside_gap = bool(gaps)

    def _unreadable(self, patch: Patch, *, followed: bool) -> Iterator[Alert]:
        keyframe, cells = patch.keyframe, patch.unreadable.copy()
        if not keyframe.photo:  # the concrete soon comes out from behind a drop
            cells &= ~spots(keyframe.judgement.cells("blurred"))
        if keyframe.condition == "legible" and cells.mean() > _POOR_SHARE:
            places = project(patch.surface_from_frame, cell_centres(keyframe.size)[cells])
            cells[cells] = ~is_covered(self._map, patch.face.id, places)
        poor = keyframe.condition != "legible" or bool(cells.mean() > _POOR_SHARE)
        self._poor_keyframes = (self._poor_keyframes + 1) * poor
        # The neighbours of a single poor keyframe show what it does.
        if poor and (keyframe.photo or (self._poor_keyframes == 2 and followed)):
            if keyframe.condition == "legible":
                what = f"Part of {keyframe.photo or 'the picture'}"
                yield _not_inspected(patch, what, keyframe.judgement.chief_flaw(cells))
            else:
                yield _not_inspected(patch, keyframe.photo or "This stretch", keyframe.condition)

    def _glare(self, patch: Patch) -> Iterator[Alert]:
        """A burnt-out place shows that it is not sky only once there is concrete beyond it."""
        was_dazzled = self._dazzled
        self._dazzled = bool(patch.burnt_out.any()) and Footprint.inspected(self._nearby(patch)).has_glare_gap()
        if self._dazzled and not was_dazzled:
            yield _not_inspected(patch, "A stretch", "glare")

    def _nearby(self, patch: Patch) -> list[Patch]:
        return self._map.near(patch.face.id, patch.box, _reach(patch))

    def _gaps_beside(self, patch: Patch) -> list[Points]:
        reach, nearby = _reach(patch), self._nearby(patch)
        return (
            [gap for gap in Footprint.seen(nearby).gaps() if _borders(gap, patch, reach / 20)]
            if len(nearby) > 3
            else []
        )


def _reach(patch: Patch) -> float:
    return min(patch.keyframe.size) * patch.units_per_px


def _not_inspected(patch: Patch, what: str, cause: Condition) -> Alert:
    fault, remedy = _REMEDIES[cause]
    text = f"{what} {fault} to count as inspected. {remedy}, and go over it again."
    return Alert("not_inspected", text, {"segment": patch.face.id, "box": patch.box.round().tolist(), "cause": cause})


def _borders(gap: Points, patch: Patch, within: float) -> bool:
    outline = (patch.outline - patch.middle).astype(np.float32)
    return any(
        cv2.pointPolygonTest(outline, point, True) > -within
        for point in resampled(np.vstack([gap, gap[:1]]) - patch.middle, 2 * within).tolist()
    )
