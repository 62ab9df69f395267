"""Decides when patches are adjusted. The newest few are adjusted at once, and a long face on a thread of its own."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from crackwatch.arrays import Homography
from crackwatch.model.geometry import facing, lengths, project
from crackwatch.model.patch import Link, Patch
from crackwatch.stitch.adjustment import adjusted, adjusted_whole, cost, misfit_px
from crackwatch.stitch.anchoring import anchoring, distant
from crackwatch.stitch.edges import borrowed_heading
from crackwatch.stitch.surface_map import SurfaceMap

_WINDOW, _AT_ONCE, _IN_A_HURRY = 6, 12, 200  # patches
_LEAST_MOVE, _LAST_MOVE = 2.0, 0.05  # a smaller move is not worth retracing cracks for
_MISFIT_PX = 3.0
_DISAGREES = 1.25  # foreshortening
_GROWTH, _AFTER_A_MISFIT = 1.5, 1.02  # since a face was last adjusted whole, so that the cost stays in step with it


class Adjuster:
    """A file waits for a long adjustment, so that it always gives the same survey. A live source does not."""

    def __init__(self, surface: SurfaceMap, *, live: bool) -> None:
        self._map, self._live = surface, live
        self._pool = ThreadPoolExecutor(1, "adjust")
        self._jobs: dict[int, Future[tuple[list[Patch], list[Link]]]] = {}  # by face
        self._adjusted_at: dict[int, int] = {}  # each face's size when it was last adjusted whole

    def follow(self, patch: Patch, own_pose: Homography, *, reshaped: bool) -> None:
        """Call it for each new patch. `reshaped` says that its face has been joined, closed or split.

        `own_pose` is how the face lies by that patch's keyframe alone.
        """
        face, members = patch.face.id, self._map.members(patch.face.id)
        if reshaped:
            self._jobs.clear()
            self._adjusted_at.pop(face, None)
        misfit = max((misfit_px(self._map.patches, link) for link in self._map.links_of([patch])), default=0)
        grown = len(members) / self._adjusted_at.get(face, 1e-9)
        due = len(members) <= _WINDOW or grown >= (_AFTER_A_MISFIT if misfit > _MISFIT_PX else _GROWTH)
        if due and len(members) <= _AT_ONCE:
            self._adjusted_at[face] = len(members)
            self._take_whole(*self._best_of_starts(members, patch, own_pose), _LEAST_MOVE * (len(members) > 1))
        else:
            self._adjust_newest(members[-_WINDOW:])
            if due and face not in self._jobs:
                self._adjusted_at[face], members = len(members), self._map.members(face)
                self._jobs[face] = self._pool.submit(adjusted_whole, members, self._map.links_of(members))
        for each in distant(self._map.members(face)):
            self._map.retire(each)

    def collect(self) -> None:
        """Takes in the long adjustments that are done."""
        for face, job in list(self._jobs.items()):
            if job.done() or not self._live:
                del self._jobs[face]
                if face in self._map.faces:
                    self._take_whole(*job.result(), _LEAST_MOVE)

    def finish(self, *, hurried: bool) -> None:
        """A last adjustment of all that this run touched. In a hurry, a large map keeps the ones made on the way."""
        self._pool.shutdown(wait=False, cancel_futures=True)
        faces = sorted(self._adjusted_at.keys() & self._map.faces.keys())
        if not hurried or sum(len(self._map.members(face)) for face in faces) <= _IN_A_HURRY:
            self.adjust_whole(faces)

    def adjust_whole(self, faces: list[int]) -> None:
        for members in map(self._map.members, faces):
            self._take_whole(*adjusted_whole(members, self._map.links_of(members)), _LAST_MOVE)

    def _best_of_starts(
        self, members: list[Patch], patch: Patch, own_pose: Homography
    ) -> tuple[list[Patch], list[Link]]:
        """A face that was first seen at a grazing angle may have settled on the wrong one of two planes."""
        links, starts = self._map.links_of(members), [members]
        disagreement = replace(
            patch, surface_from_frame=patch.surface_from_frame @ np.linalg.inv(own_pose)
        ).foreshortening
        if links and disagreement > _DISAGREES:
            anew = own_pose @ np.linalg.inv(patch.surface_from_frame)
            starts.append(
                [
                    replace(each, surface_from_frame=facing(anew @ each.surface_from_frame, each.focus))
                    for each in members
                ]
            )
        solutions = [adjusted_whole(start, links) for start in starts]
        return min(solutions, key=lambda solution: cost(solution[0], links)) if len(starts) > 1 else solutions[0]

    def _adjust_newest(self, free: list[Patch]) -> None:
        links = self._map.links_of(free)
        held = {end for link in links for end in (link.older, link.newer)} - {patch.id for patch in free}
        solved = adjusted(free, [self._map.patches[patch_id] for patch_id in sorted(held)], links)
        for patch in self._moved(solved, _LEAST_MOVE):
            self._map.put(patch)

    def _take_whole(self, solved: list[Patch], false_links: list[Link], least_move: float) -> None:
        for link in false_links:
            self._map.unlink(link)
        # Patches that came while it was being solved move as the last one before them does.
        last, poses = self._map.patches[solved[-1].id], {patch.id: patch.surface_from_frame for patch in solved}
        carried = poses[last.id] @ np.linalg.inv(last.surface_from_frame)
        members = [
            replace(patch, surface_from_frame=poses.get(patch.id, carried @ patch.surface_from_frame))
            for patch in self._map.members(last.face.id)
        ]
        anchor = anchoring(members, borrowed_heading(self._map, last.face.id))
        face = replace(last.face, shape=last.face.shape.scaled(float(anchor[0, 0])))
        members = [replace(each, face=face, surface_from_frame=anchor @ each.surface_from_frame) for each in members]
        for patch in members if self._moved(members, least_move) else ():  # all, since they share the face's shape
            self._map.put(patch)

    def _moved(self, patches: list[Patch], least_move: float) -> list[Patch]:
        """Those that lie so far from where the map has them. None, if the adjustment failed."""
        if not all(np.isfinite(patch.surface_from_frame).all() for patch in patches):
            return []
        return [patch for patch in patches if _move(self._map.patches[patch.id], patch) > least_move]


def _move(before: Patch, after: Patch) -> float:
    outline = project(after.surface_from_frame @ np.linalg.inv(before.surface_from_frame), before.outline)
    return float(lengths(outline - before.outline).max())
