"""Lays one survey of an element over another, patch by patch, so that neither map's drift matters."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree

from crackwatch.arrays import Array, Homography, Points
from crackwatch.model.geometry import lengths, local_scale, project
from crackwatch.model.patch import Patch
from crackwatch.stitch.registration import Described, register, resemblance
from crackwatch.survey.reviewed import ReviewedSurvey

_SEARCHED, _TRIED = 300, 3
_FREE_SEARCHES = 12  # after so many failures in a row, only every fourth keyframe searches the whole survey


@dataclass(frozen=True)
class Tie:
    """Round the middle of `here`, `there_from_here` carries its segment into that of `there`."""

    here: Patch
    there: Patch
    there_from_here: Homography
    middle: Points  # of what both show, in the segment of `here`

    def carried(self, points: Points) -> Points:
        return project(self.there_from_here, self.middle + self.here.face.shape.shortest(points - self.middle))

    def reversed(self) -> "Tie":
        return Tie(
            self.there, self.here, np.linalg.inv(self.there_from_here), project(self.there_from_here, self.middle)
        )


def ties(new: ReviewedSurvey, old: ReviewedSurvey) -> list[Tie]:
    old_features, found, failures = lru_cache(_SEARCHED)(old.store.features), list[Tie](), 0
    everywhere = [patch for patch in old.map.patches.values() if patch.usable.any()]

    def described(patch: Patch) -> Described:
        return Described(patch, old_features(patch.keyframe.id).within(patch))

    for patch in (each for face in new.map.faces for each in new.map.members(face) if each.usable.any()):
        own, near = Described(patch, new.store.features(patch.keyframe.id).within(patch)), []
        if found and (last := found[-1]).here.face.id == patch.face.id:
            place = project(last.there_from_here, patch.middle)
            near = sorted(
                old.map.near(last.there.face.id, np.tile(place, 2)),
                key=lambda other: float(lengths(other.middle - place)),
            )
        if not near and (failures < _FREE_SEARCHES or patch.keyframe.id % 4 == 0):
            stride = len(everywhere) // _SEARCHED + 1
            searched = everywhere[patch.keyframe.id // 4 % stride :: stride]
            near = sorted(searched, key=lambda other: -resemblance(described(other).features, own.features))
        failures += 1
        for other in near[:_TRIED]:
            if registration := register(described(other), own):
                pose = other.surface_from_frame @ registration.older_from_newer
                shared = patch.focus if patch.strip else registration.link.newer_points.mean(axis=0)
                transform = pose @ np.linalg.inv(patch.surface_from_frame)
                found.append(Tie(patch, other, transform, project(patch.surface_from_frame, shared)))
                failures = 0
                break
    return found


class Carrier:
    """Carries points of one survey into the other, each by the tie nearest to it."""

    def __init__(self, all_ties: list[Tie]) -> None:
        self._ties: dict[int, list[Tie]] = {}
        for tie in all_ties:
            self._ties.setdefault(tie.here.face.id, []).append(tie)
        self._trees = {
            segment: KDTree(own[0].here.face.shape.in_space(np.array([tie.middle for tie in own])))
            for segment, own in self._ties.items()
        }

    def tie_at(self, segment: int, point: Points) -> Tie | None:
        own = self._ties.get(segment)
        return own[int(self._trees[segment].query(own[0].here.face.shape.in_space(point[None]))[1][0])] if own else None

    def __call__(self, segment: int, points: Points) -> tuple[int, Points, float] | None:
        """The other survey's segment, the points in it, and how long one unit becomes. None if nothing is tied."""
        if not (own := self._ties.get(segment)):
            return None
        shape = own[0].here.face.shape
        nearest: Array = self._trees[segment].query(shape.in_space(points))[1]
        main, carried = own[np.bincount(nearest).argmax()], np.empty_like(points)
        for index in np.unique(nearest):
            tie, chosen = own[index] if own[index].there.face.id == main.there.face.id else main, nearest == index
            carried[chosen] = tie.carried(points[chosen])
        return main.there.face.id, carried, float(local_scale(main.there_from_here, main.middle))
