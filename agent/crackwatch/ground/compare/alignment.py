"""Lays one survey of an element over another, keyframe by keyframe, so that neither map's drift matters."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree

from crackwatch.arrays import Array, Homography, Points
from crackwatch.model.geometry import centre, lengths, local_scale, project, rolled, wrapped
from crackwatch.stitch.keyframe import Keyframe
from crackwatch.stitch.registration import Described, register, resemblance
from crackwatch.survey.reviewed import ReviewedSurvey

_SEARCHED, _TRIED = 300, 3
_FREE_SEARCHES = 12  # after so many failures in a row, only every fourth keyframe searches the whole survey


@dataclass(frozen=True)
class Tie:
    """Round the middle of `here`, `there_from_here` carries its segment into that of `there`."""

    here: Keyframe
    there: Keyframe
    there_from_here: Homography
    middle: Points  # of what both show, in the segment of `here`

    def reversed(self) -> "Tie":
        return Tie(
            self.there, self.here, np.linalg.inv(self.there_from_here), project(self.there_from_here, self.middle)
        )


def ties(new: ReviewedSurvey, old: ReviewedSurvey) -> list[Tie]:
    old_features, found, failures = lru_cache(_SEARCHED)(old.store.features), list[Tie](), 0
    everywhere = list(old.map.keyframes.values())
    for keyframe in new.map.keyframes.values():
        described, near = Described(keyframe, new.store.features(keyframe.id)), []
        if found and (last := found[-1]).here.segment == keyframe.segment:
            place = project(last.there_from_here, keyframe.middle)
            near = sorted(
                old.map.near(last.there.segment, np.tile(place, 2)),
                key=lambda other: float(lengths(other.middle - place)),
            )
        if not near and (failures < _FREE_SEARCHES or keyframe.id % 4 == 0):
            stride = len(everywhere) // _SEARCHED + 1
            near = sorted(
                everywhere[keyframe.id // 4 % stride :: stride],
                key=lambda other: -resemblance(old_features(other.id), described.features),
            )
        failures += 1
        for other in near[:_TRIED]:
            if registration := register(Described(other, old_features(other.id)), described):
                transform = (
                    other.surface_from_frame
                    @ registration.older_from_newer
                    @ np.linalg.inv(keyframe.surface_from_frame)
                )
                shared = centre(keyframe.size) if keyframe.strip else registration.link.newer_points.mean(axis=0)
                found.append(Tie(keyframe, other, transform, project(keyframe.surface_from_frame, shared)))
                failures = 0
                break
    return found


class Carrier:
    """Carries points of one survey into the other, each by the tie nearest to it."""

    def __init__(self, all_ties: list[Tie]) -> None:
        self._ties: dict[int, list[Tie]] = {}
        for tie in all_ties:
            self._ties.setdefault(tie.here.segment, []).append(tie)
        self._trees = {
            segment: KDTree(rolled(np.array([tie.middle for tie in own]), own[0].here.girth))
            for segment, own in self._ties.items()
        }

    def __call__(self, segment: int, points: Points) -> tuple[int, Points, float] | None:
        """The other survey's segment, the points in it, and how long one unit becomes. None if nothing is tied."""
        if not (own := self._ties.get(segment)):
            return None
        girth = own[0].here.girth
        nearest: Array = self._trees[segment].query(rolled(points, girth))[1]
        main, carried = own[np.bincount(nearest).argmax()], np.empty_like(points)
        for index in np.unique(nearest):
            tie, chosen = own[index] if own[index].there.segment == main.there.segment else main, nearest == index
            carried[chosen] = project(tie.there_from_here, tie.middle + wrapped(points[chosen] - tie.middle, girth))
        return main.there.segment, carried, float(local_scale(main.there_from_here, main.middle))
