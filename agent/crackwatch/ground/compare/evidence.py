"""Looks at one place in the pictures of two surveys, at one resolution. "Not detected" is not "not there"."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from crackwatch.arrays import Array, Homography, Image, Mask, Points
from crackwatch.findings.width import STEP_PX, widths_near
from crackwatch.ground.compare.alignment import Carrier
from crackwatch.model.cells import marked
from crackwatch.model.geometry import (
    bounds,
    corners,
    local_scale,
    local_stretch,
    path_length,
    project,
    resampled,
    similarity,
)
from crackwatch.stitch.coverage import best_views
from crackwatch.survey.reviewed import ReviewedSurvey

Showing = Literal["there", "absent", "unclear", "unseen"]

_STRETCH_PX, _SIDE_PX, _SEARCH_PX = 32, 112, 44  # at the coarser view's resolution
_USUAL_WIDTH_PX = 5  # a wider crack is looked at from farther off
_ALIGNED = 0.22  # the correlation of the grain round the line
_THERE, _ABSENT, _PLAIN = 0.45, 0.3, 4.0  # shares of the darkness that it should have; that darkness over the grain's
_PALE = (0.45, 0.6)  # shares of the concrete's brightness
_RIVAL = 0.8  # of the best fit
_FAINTEST, _DULLEST = 0.02, 0.75  # a fainter line comes and goes with the light; a share of the contrast
_SAME_AREA, _OTHER_AREA = 0.45, 0.2  # correlations


@dataclass(frozen=True)
class Stretch:
    line: Points  # in its own segment
    showing: Showing  # in the other survey
    pixel: float  # that at which both were looked at, in the segment's units
    widths: tuple[float, float] | None = None  # here and there, in those units


@dataclass(frozen=True)
class _Views:
    """Of one place. The window's pixels are those of the coarser view."""

    pictures: tuple[Image, Image]
    frames_from_window: tuple[Homography, Homography]
    window_from_surface: Homography

    @property
    def pixel(self) -> float:
        return float(1 / self.window_from_surface[0, 0])

    def window(self, which: int, size: tuple[int, int], shift: Points | tuple[float, float] = (0, 0)) -> Image:
        frame_from_window, picture = self.frames_from_window[which] @ similarity(shift=shift), self.pictures[which]
        step = float(local_scale(frame_from_window, np.divide(size, 2)))
        box = (bounds(project(frame_from_window, corners(size))) + np.array([-1, -1, 1, 1]) * (2 * step + 2)).reshape(
            2, 2
        )
        origin, end = box.clip(0, np.subtract(picture.shape[1::-1], 1)).astype(int)
        cut = picture[origin[1] : end[1] + 1, origin[0] : end[0] + 1]
        cut = cv2.GaussianBlur(cut, (0, 0), 0.45 * (step**2 - 1) ** 0.5) if step > 1.15 else cut
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(
            cut, similarity(shift=-origin) @ frame_from_window, size, None, flags, cv2.BORDER_REFLECT
        )


def _ridges(window: Image) -> Array:
    """Positive on dark lines, and the same in any light."""
    levels = np.log(cv2.cvtColor(window, cv2.COLOR_BGR2GRAY).astype(np.float32) + 8)
    return np.asarray(cv2.GaussianBlur(levels, (0, 0), 3.5) - cv2.GaussianBlur(levels, (0, 0), 1))


def _grain(ridges: Array) -> Array:
    """With nothing bold enough to rule a correlation alone."""
    return np.asarray(np.tanh(ridges / (3 * np.median(np.abs(ridges[::3, ::3])) + 1e-4)))


@dataclass(frozen=True)
class _Fit:
    """Two views' ridges, laid on each other by the grain. The ties alone can be many pixels out."""

    own: Array
    wide: Array  # the other's, with room for any shift
    shift: Array
    is_unique: bool  # along a joint or the edge of a coat of paint, many shifts fit alike

    @classmethod
    def of(cls, views: _Views, side: int) -> "_Fit":
        own = _ridges(views.window(0, (side, side)))
        wide = _ridges(views.window(1, (side + 2 * _SEARCH_PX,) * 2, (-_SEARCH_PX, -_SEARCH_PX)))
        _, best, _, place = cv2.minMaxLoc(fits := cv2.matchTemplate(_grain(wide), _grain(own), cv2.TM_CCORR))
        return cls(
            own, wide, np.subtract(place, _SEARCH_PX), cv2.circle(fits, place, 8, (0,), -1).max() < _RIVAL * best
        )

    @property
    def theirs(self) -> Array:
        left, top = self.shift + _SEARCH_PX
        return self.wide[top : top + len(self.own), left : left + len(self.own)]

    def correlation(self, where: Mask) -> float:
        one, other = _grain(self.own)[where], _grain(self.theirs)[where]
        return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-9))


def _widths(windows: list[Image], points: Points, contrast: float) -> tuple[float, float] | None:
    """In two windows, of which the second has that share of the first one's contrast."""
    greys = [cv2.cvtColor(each, cv2.COLOR_BGR2GRAY) for each in windows]
    if not np.isfinite(readings := [widths_near(grey, resampled(points, STEP_PX))[0] for grey in greys]).all():
        return None
    x, y = points.round().astype(int).clip(0, len(greys[0]) - 1).T
    depth = 1 - np.median(cv2.erode(greys[0], np.ones((3, 3), np.uint8))[y, x]) / (np.median(greys[0]) + 1e-6)
    # A dark line is measured against its own darkness. A pale one reads narrower in dull light.
    here, there = np.median(readings, axis=1).tolist()
    return here, there / max(contrast, _DULLEST) ** float(np.interp(depth, _PALE, (1, 0)))


class Evidence:
    """For findings of the survey `here`, against the pictures of the survey `there`."""

    def __init__(self, here: ReviewedSurvey, there: ReviewedSurvey, carrier: Carrier) -> None:
        self._here, self._there, self._carrier = here, there, carrier

    def along(self, segment: int, line: Points, width: float, *, with_widths: bool = False) -> Iterator[Stretch]:
        views = self._views(segment, line[len(line) // 2], width / _USUAL_WIDTH_PX, _SIDE_PX)
        pixel = views.pixel if isinstance(views, _Views) else 1.0
        line = resampled(line, pixel)
        for piece in np.array_split(line, max(round(len(line) / _STRETCH_PX), 1)):
            views = self._views(segment, bounds(piece).reshape(2, 2).mean(axis=0), width / _USUAL_WIDTH_PX, _SIDE_PX)
            yield (
                self._stretch(piece, views, with_widths) if isinstance(views, _Views) else Stretch(piece, views, pixel)
            )

    def within(self, segment: int, outline: Points, without: list[Points]) -> Showing:
        """Whether an area, less some parts of it, looks as it does here."""
        box = bounds(outline).reshape(2, 2)
        side = 2 * _SIDE_PX
        views = self._views(segment, box.mean(axis=0), 1.5 * float(np.ptp(box, axis=0).max()) / side, side)
        if not isinstance(views, _Views):
            return views
        masks = [
            cv2.fillPoly(
                np.zeros((side, side), np.uint8),
                [project(views.window_from_surface, ring).astype(np.int32) for ring in rings],
                (1,),
            )
            for rings in ([outline], without)
        ]
        fit, inside = _Fit.of(views, side), cv2.erode(cv2.subtract(masks[0], masks[1]), np.ones((3, 3), np.uint8)) > 0
        alike, usual = fit.correlation(inside), fit.correlation(masks[0] == 0)
        if alike > min(_SAME_AREA, max(0.6 * usual, _OTHER_AREA)):
            return "there"
        return "absent" if fit.is_unique and usual > _ALIGNED and alike < min(_OTHER_AREA, 0.4 * usual) else "unclear"

    def pictures(self, segment: int, points: Points, size: tuple[int, int]) -> tuple[Image, Image, Homography] | None:
        """The same place here and there, and where the segment's points lie in both."""
        box = bounds(points).reshape(2, 2)
        views = self._views(segment, box.mean(axis=0), float((1.25 * np.ptp(box, axis=0) / size).max()), _SIDE_PX)
        if not isinstance(views, _Views):
            return None
        fit, corner = _Fit.of(views, _SIDE_PX), (_SIDE_PX - np.array(size)) / 2
        pictures = views.window(0, size, corner), views.window(1, size, corner + fit.shift * fit.is_unique)
        return *pictures, similarity(shift=-corner) @ views.window_from_surface

    def _views(self, segment: int, middle: Points, least_pixel: float, side: int) -> _Views | Showing:
        if not (tie := self._carrier.tie_at(segment, middle)):
            return "unseen"
        place, found = tie.carried(middle[None]), []
        for survey, face, point in ((self._here, segment, middle[None]), (self._there, tie.there.face.id, place)):
            near = survey.map.near(face, bounds(point))
            legible = [each for each in near if marked(each.readable, each.keyframe.size, each.in_frame(point))[0]]
            if not (patch := best_views(legible, point)[0]):
                return "unclear" if best_views(near, point)[0] else "unseen"
            if (picture := survey.store.picture(patch.keyframe)) is None:
                return "unclear"
            found.append((patch, picture))
        (own, own_picture), (other, other_picture) = found
        square = middle + corners((2, 2)) * 20 * own.units_per_px
        frames = [
            cv2.getPerspectiveTransform((square - middle).astype(np.float32), seen.astype(np.float32))
            for seen in (own.in_frame(square), other.in_frame(tie.carried(square)))
        ]
        coarser = max(1 / float(local_stretch(frame, np.zeros(2))[1]) for frame in frames)
        pixel = max(coarser, least_pixel)
        centred = similarity(pixel) @ similarity(shift=(-side / 2, -side / 2))
        window_from_surface = np.linalg.inv(similarity(shift=middle) @ centred)
        return _Views((own_picture, other_picture), (frames[0] @ centred, frames[1] @ centred), window_from_surface)

    def _stretch(self, line: Points, views: _Views, with_widths: bool) -> Stretch:
        fit, points = _Fit.of(views, _SIDE_PX), project(views.window_from_surface, line)
        drawn = cv2.polylines(np.zeros_like(fit.own), [points.round().astype(np.int32)], False, (1,))
        around = cv2.dilate(drawn, np.ones((21, 21), np.uint8)) == 0
        aligned = fit.is_unique and fit.correlation(around) > _ALIGNED
        # The mean darkness along the line, for each way that it may lie.
        own, darkness = (
            cv2.matchTemplate(each, drawn / max(drawn.sum(), 1), cv2.TM_CCORR)
            for each in (np.pad(fit.own, 2, "edge"), fit.wide)
        )
        left, top = fit.shift + _SEARCH_PX
        found = float((darkness[max(top - 3, 0) : top + 4, max(left - 3, 0) : left + 4] if aligned else darkness).max())
        noise = 1.48 * float(np.median(np.abs(darkness[::3, ::3] - np.median(darkness[::3, ::3]))))
        # Blur and dull light take as much from the line as from the grain round it.
        kept = float(
            np.clip(np.median(np.abs(fit.theirs[around])) / (np.median(np.abs(fit.own[around])) + 1e-6), 0.1, 1)
        )
        expected = kept * float(own.max())
        showing: Showing = "unclear"
        if found > _THERE * expected and (aligned or found > _PLAIN * noise):
            showing = "there"
        elif aligned and found < _ABSENT * expected + noise and expected > max(_PLAIN * noise, _FAINTEST):
            showing = "absent"
        if with_widths and found > max(_PLAIN * noise, _ABSENT * expected) and path_length(points) > 4 * STEP_PX:
            shift = fit.shift if aligned else np.subtract(cv2.minMaxLoc(darkness)[3], _SEARCH_PX)
            widths = _widths([views.window(0, (_SIDE_PX,) * 2), views.window(1, (_SIDE_PX,) * 2, shift)], points, kept)
            return Stretch(line, showing, views.pixel, widths and (widths[0] * views.pixel, widths[1] * views.pixel))
        return Stretch(line, showing, views.pixel)
