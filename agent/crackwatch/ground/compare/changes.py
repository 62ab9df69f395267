"""What has changed between two surveys of one element."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.spatial import KDTree

from crackwatch.arrays import Array, Points
from crackwatch.errors import CrackwatchError
from crackwatch.ground.compare.alignment import Carrier, ties
from crackwatch.model.cells import marked
from crackwatch.model.findings import Crack
from crackwatch.model.geometry import bounds, inside, resampled
from crackwatch.survey.reviewed import ReviewedSurvey
from crackwatch.survey.store import Store

_STEP_PX, _SAME_PLACE_PX, _EDGE_PX = 4, 14, 24
_LEAST_SHARED_PX, _LEAST_SHARED = 40, 0.2
_TIP_PX, _LENGTH_ERROR = 40, 0.08  # where a tip ends differs between flights by about this much
_LEAST_WIDTH_ERROR_PX, _GAUGE_ERROR_MM = 0.3, 0.05

Kind = Literal["new", "longer", "wider", "outside_old_survey", "not_found", "not_covered"]


@dataclass(frozen=True)
class Change:
    kind: Kind
    old_ids: list[int]
    new_id: int | None
    text: str


def _points(crack: Crack) -> Points:
    """On its own segment, without what lies round an edge."""
    return np.vstack([resampled(np.array(path), _STEP_PX) for path in crack.on(crack.segment).paths])


class _Ground:
    """One survey's cracks and coverage, to lay the other's on."""

    def __init__(self, survey: ReviewedSurvey) -> None:
        self._map, self._trees = survey.map, {}
        self.cracks = {each.crack.id: each.crack for each in survey.standing}
        for segment, face in survey.map.faces.items():
            lines = {crack.id: _points(crack) for crack in survey.cracks_in(segment)}
            owners = np.repeat([*lines, 0], [*map(len, lines.values()), 1])
            self._trees[segment] = (
                KDTree(face.shape.in_space(np.vstack([np.empty((0, 2)), *lines.values()]))),
                owners,
            )

    def pixel(self, crack: Crack) -> float:
        patch = self._map.patch_at(crack.keyframe, crack.segment)
        return patch.units_per_px if patch else 1.0

    def crack_at(self, segment: int, points: Points, reach: float) -> Array:
        """The id of the crack at each point, or 0."""
        tree, owners = self._trees[segment]
        return np.asarray(
            owners[tree.query(self._map.faces[segment].shape.in_space(points), distance_upper_bound=reach)[1]]
        )

    def covers(self, segment: int, points: Points) -> Array:
        seen = np.zeros(len(points), bool)
        for patch in self._map.near(segment, bounds(points)):
            in_frame, (width, height) = patch.in_frame(points), patch.keyframe.size
            central = inside(in_frame - _EDGE_PX, (width - 2 * _EDGE_PX, height - 2 * _EDGE_PX))
            seen |= central & marked(patch.usable, patch.keyframe.size, in_frame)
        return seen


def _width(crack: Crack, pixel: float) -> tuple[float, float]:
    """In its segment's units, with the uncertainty. A gauge reading counts where a scale converts it."""
    if crack.width_mm and crack.length_mm and crack.width_uncertainty_mm is None:
        return crack.width_mm * crack.length_px / crack.length_mm, _GAUGE_ERROR_MM * crack.length_px / crack.length_mm
    return crack.width_px, max(crack.width_uncertainty_px, _LEAST_WIDTH_ERROR_PX * pixel)


def _changes(old: _Ground, new: _Ground, into_old: Carrier, into_new: Carrier) -> Iterator[Change]:
    matched: set[int] = set()
    for crack in new.cracks.values():
        points, about = _points(crack), f"{crack.title()}, {crack.size_text()}"
        if not (carried := into_old(crack.segment, points)):
            yield Change("outside_old_survey", [], crack.id, about)
            continue
        segment, there, scale = carried
        step, pixel = _STEP_PX * scale, max(new.pixel(crack) * scale, 1)
        beneath, looked = old.crack_at(segment, there, _SAME_PLACE_PX * pixel), old.covers(segment, there)
        earlier = [
            old.cracks[old_id]
            for old_id, count in zip(*np.unique(beneath[beneath > 0], return_counts=True), strict=True)
            if count * step
            >= max(_LEAST_SHARED_PX * pixel, _LEAST_SHARED * min(old.cracks[old_id].length_px, crack.length_px * scale))
        ]
        matched.update(ids := [each.id for each in earlier])
        if not earlier:
            yield Change("new" if looked.mean() > 0.5 else "outside_old_survey", [], crack.id, about)
            continue
        was = f"; was {', '.join(f'#{each.id}, {each.size_text()}' for each in earlier)}"
        # Only what lies on concrete that the old survey saw can have grown.
        if (looked & (beneath == 0)).sum() * step > max(
            _TIP_PX * pixel, _LENGTH_ERROR * sum(each.length_px for each in earlier)
        ):
            yield Change("longer", ids, crack.id, about + was)
        (width, error), (old_width, old_error) = (
            _width(crack, new.pixel(crack)),
            max(_width(each, old.pixel(each)) for each in earlier),
        )
        if not crack.width_is_upper_bound and width * scale - old_width > 2 * np.hypot(error * scale, old_error):
            yield Change("wider", ids, crack.id, about + was)
    for crack in (each for each in old.cracks.values() if each.id not in matched):
        covered = (carried := into_new(crack.segment, _points(crack))) and new.covers(*carried[:2]).mean() > 0.5
        yield Change(
            "not_found" if covered else "not_covered", [crack.id], None, f"{crack.title()}, {crack.size_text()}"
        )


def compare(old: str | Path, new: str | Path) -> list[Change]:
    """Cracks rejected in review are left out on both sides."""
    with Store.open(Path(old)) as old_store, Store.open(Path(new)) as new_store:
        before, after = ReviewedSurvey.of(old_store), ReviewedSurvey.of(new_store)
        if not (found := ties(after, before)):
            raise CrackwatchError(f"{old} and {new} show no surface in common")
        return list(
            _changes(_Ground(before), _Ground(after), Carrier(found), Carrier([tie.reversed() for tie in found]))
        )
