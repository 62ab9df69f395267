"""How each crack has changed."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import get_args

import numpy as np
from scipy.spatial import KDTree

from crackwatch.arrays import Array, Points
from crackwatch.ground.compare.alignment import Carrier
from crackwatch.ground.compare.evidence import Evidence, Showing, Stretch
from crackwatch.model.findings import Crack
from crackwatch.model.geometry import path_length, resampled
from crackwatch.survey.comparison import Kind
from crackwatch.survey.reviewed import Reviewed, ReviewedSurvey

_STEP_PX, _SAME_PLACE_PX = 4, 14
_LEAST_SHARED_PX, _LEAST_SHARED = 40, 0.2
_LEAST_RUN_PX, _LEAST_GROWTH_PX, _LEAST_DOUBT_PX = 24, 55, 100
_WIDER_PX, _WIDER_SHARE, _WIDER_STRETCHES, _GAUGE_ERROR_MM = 0.9, 0.16, 4, 0.07


@dataclass(frozen=True)
class Found:
    kind: Kind
    why: str
    lines: list[Points] = field(default_factory=list)  # where, in the finding's own segment


def _lines(crack: Crack, segment: int) -> list[Points]:
    return [resampled(np.array(path), _STEP_PX) for path in crack.on(segment).paths]


def _length(stretches: list[Stretch], showing: Showing) -> float:
    return sum(path_length(each.line) for each in stretches if each.showing == showing)


class CrackLayer:
    """One survey's cracks, to lay the other's on."""

    def __init__(self, survey: ReviewedSurvey) -> None:
        self.survey, self._trees = survey, {}
        self.cracks = {each.finding.id: each for each in survey.standing}
        for segment, face in survey.map.faces.items():
            lines = {each.finding.id: np.vstack(_lines(each.finding, segment)) for each in survey.cracks_on(segment)}
            owners = np.repeat([*lines, 0], [*map(len, lines.values()), 1])
            self._trees[segment] = KDTree(face.shape.in_space(np.vstack([np.empty((0, 2)), *lines.values()]))), owners

    def pixel(self, crack: Crack) -> float:
        patch = self.survey.map.patch_at(crack.keyframe, crack.segment)
        return patch.units_per_px if patch else 1.0

    def crack_at(self, segment: int, points: Points, reach: float) -> Array:
        """The id of the crack at each point, or 0."""
        tree, owners = self._trees[segment]
        in_space = self.survey.map.faces[segment].shape.in_space(points)
        return np.asarray(owners[tree.query(in_space, distance_upper_bound=reach)[1]])


class Overlay:
    """A crack of one survey, laid on the other."""

    def __init__(
        self, each: Reviewed[Crack], own: CrackLayer, other: CrackLayer, carrier: Carrier, evidence: Evidence
    ) -> None:
        self._each, self._evidence, crack = each, evidence, each.finding
        self._pixel, self._mm_per_unit = own.pixel(crack), own.survey.scales[crack.segment]
        self._shared, self._alone = list[Points](), list[Points]()
        beneath, self._scale = [], 1.0
        for line in _lines(crack, crack.segment):
            owners = np.zeros(len(line), int)
            if carried := carrier(crack.segment, line):
                segment, there, self._scale = carried
                owners = other.crack_at(segment, there, _SAME_PLACE_PX * max(self._pixel * self._scale, 1))
            beneath += owners.tolist()
            for run in np.split(np.arange(len(line)), np.flatnonzero(np.diff(owners > 0)) + 1):
                if len(run) * _STEP_PX > _LEAST_RUN_PX * self._pixel:
                    (self._shared if owners[run[0]] else self._alone).append(line[run])
        ids, counts = np.unique([key for key in beneath if key], return_counts=True)
        self.matches = [
            other.cracks[key]
            for count, key in sorted(zip(counts.tolist(), ids.tolist(), strict=True), reverse=True)
            if count * _STEP_PX
            >= max(
                _LEAST_SHARED_PX * self._pixel,
                _LEAST_SHARED * min(other.cracks[key].finding.length_px / self._scale, crack.length_px),
            )
        ]

    def _look(self, lines: list[Points], *, with_widths: bool = False) -> list[list[Stretch]]:
        found = self._each.found
        return [
            list(self._evidence.along(found.segment, line, found.width_px, with_widths=with_widths)) for line in lines
        ]

    def _size(self, units: float, digits: int = 0) -> str:
        return f"{units * self._mm_per_unit:.{2 * digits}f} mm" if self._mm_per_unit else f"{units:.{digits}f} px"

    def showing(self) -> Showing:
        """Of a crack that the other survey does not list."""
        crack = self._each.finding
        stretches = [each for run in self._look(_lines(crack, crack.segment)) for each in run]
        lengths = {name: _length(stretches, name) for name in get_args(Showing)}
        if lengths["unseen"] > 0.5 * sum(lengths.values()):
            return "unseen"
        if lengths["absent"] > max(3 * lengths["there"], lengths["unclear"], _LEAST_GROWTH_PX * self._pixel):
            return "absent"
        return "there" if lengths["there"] > 0.5 * lengths["unclear"] else "unclear"

    def growth(self) -> Iterator[Found]:
        """Only a sustained stretch counts: a crack comes and goes with the light."""
        runs, absent = self._look(self._alone), list[list[Stretch]]()
        for run in runs:
            breaks = [index for index, each in enumerate(run) if each.showing in {"there", "unseen"}]
            for start, end in zip([-1, *breaks], [*breaks, len(run)], strict=True):
                part = run[start + 1 : end]
                if _length(part, "absent") > max(_LEAST_GROWTH_PX * self._pixel, _length(part, "unclear")):
                    absent.append(part)
        if absent:
            lines = [np.vstack([each.line for each in part]) for part in absent]
            yield Found(
                "longer",
                f"by {self._size(sum(map(path_length, lines)))}, which the earlier picture shows as sound",
                lines,
            )
        elif doubtful := [
            run for run in runs if _length(run, "unclear") > max(_LEAST_DOUBT_PX * self._pixel, _length(run, "there"))
        ]:
            lines = [np.vstack([each.line for each in run]) for run in doubtful]
            yield Found(
                "cannot_tell",
                f"the earlier picture could not have shown {self._size(sum(map(path_length, lines)))} of it",
                lines,
            )

    def widening(self) -> Iterator[Found]:
        own, earlier = self._each, self.matches
        if own.review.gauge_mm and (gauged := [each.review.gauge_mm for each in earlier if each.review.gauge_mm]):
            if own.review.gauge_mm - max(gauged) > _GAUGE_ERROR_MM and not own.review.gauge_is_bound:
                yield Found("wider", f"by gauge, from {max(gauged):g} to {own.review.gauge_mm:g} mm", self._shared)
            return
        narrowest = min(0 if each.found.width_is_upper_bound else each.found.width_px for each in earlier) / self._scale
        if (
            own.found.graded_width_is_upper_bound
            or (own.found.graded_width_px or 0) < narrowest + _WIDER_PX / 2 * self._pixel
        ):
            return
        stretches = [each for run in self._look(self._shared, with_widths=True) for each in run if each.widths]
        count = max(min(_WIDER_STRETCHES, len(stretches)), 2)
        for part in (stretches[start : start + count] for start in range(len(stretches) - count + 1)):
            (now, then), pixel = np.array([each.widths for each in part]).T, max(each.pixel for each in part)
            if (now - then > np.maximum(_WIDER_PX * min(pixel, 1.2 * self._pixel), _WIDER_SHARE * then)).all():
                why = f"at the same points, from {self._size(np.median(then), 1)} to {self._size(np.median(now), 1)}"
                yield Found("wider", why, [each.line for each in part])
                return
