"""Adjusts patches together, so that their links agree and each looks like a camera facing a plane.

Links alone leave the map's perspective free, and a degree of tilt in the first frame would bend a long
girder out of shape. Requiring every homography to be a rigid camera's removes that freedom. With the true
focal length this rectifies the surface; without it a usual one is assumed and weighs less.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import scipy

from crackwatch.arrays import Array, Homography
from crackwatch.model.geometry import lengths, project
from crackwatch.model.patch import Link, Patch

_RIGID_KNOWN, _RIGID_ASSUMED = 0.002, 0.01  # the stretch or shear that counts as one standard error
_TILT_RAD = 0.35
_OUTLIER_FROM = 4.0  # standard errors
_STRAINED_FROM, _FALSE_FROM = 0.003, 0.015  # a link's misfit, as a share of the frame's long side
_STEPS, _STIFFENING, _EASING = 40, 10, 4
_GIVE = 100
_NUDGE = 1e-7
_GENERATORS = np.eye(9)[:8].reshape(8, 3, 3)


def _camera_errors(poses: Array, rigid: Array) -> Array:
    axes = np.linalg.inv(poses)
    along_x, along_y = axes[..., 0], axes[..., 1]
    xx, yy, xy = (along_x**2).sum(-1), (along_y**2).sum(-1), (along_x * along_y).sum(-1)
    stretch, shear = (xx - yy) / (xx + yy), 2 * xy / (xx + yy)
    return np.stack(
        [
            stretch / rigid,
            shear / rigid,
            along_x[..., 2] / np.sqrt(xx) / _TILT_RAD,
            along_y[..., 2] / np.sqrt(yy) / _TILT_RAD,
        ],
        -1,
    )


class _Problem:
    """Poses map rays onto the surface. Each free one changes by eight parameters; the free ones come first."""

    def __init__(self, patches: Sequence[Patch], links: Sequence[Link], free: int, give: float = 1) -> None:
        place = {patch.id: index for index, patch in enumerate(patches)}
        self.free = free
        self.lenses = np.array([patch.keyframe.frame_from_rays for patch in patches])
        self.poses = np.array([patch.surface_from_frame for patch in patches]) @ self.lenses
        self._rigid = give * np.array(
            [_RIGID_KNOWN if patch.keyframe.focal_px else _RIGID_ASSUMED for patch in patches]
        )
        self._older, self._newer = np.array([(place[link.older], place[link.newer]) for link in links]).T
        self._seen = np.array([link.older_points for link in links])
        points = np.array([np.column_stack([link.newer_points, np.ones(len(link.newer_points))]).T for link in links])
        self._rays = np.linalg.inv(self.lenses[self._newer]) @ points
        self._turns = np.array([patches[place[link.older]].same_turn(patches[place[link.newer]]) for link in links])
        self._weights = np.array([1 / link.error_px for link in links])[:, None, None]

    def moved(self, change: Array) -> Array:
        poses = self.poses.copy()
        poses[: self.free] += poses[: self.free] @ np.tensordot(change.reshape(-1, 8), _GENERATORS, 1)
        return np.asarray(poses)

    def _link_errors(self, older: Array, newer: Array) -> Array:
        mapped = np.swapaxes(self.lenses[self._older] @ np.linalg.inv(older) @ self._turns @ newer @ self._rays, -1, -2)
        errors = (mapped[..., :2] / mapped[..., 2:] - self._seen) * self._weights
        return np.asarray(errors.reshape(*errors.shape[:-2], -1))

    def cost(self, poses: Array) -> float:
        """Soft L1 on the links, and squares on the cameras."""
        softened = _softening(self._link_errors(poses[self._older], poses[self._newer]))
        return float(2 * _OUTLIER_FROM**2 * (softened - 1).sum() + (_camera_errors(poses, self._rigid) ** 2).sum())

    def normal_equations(self) -> tuple["scipy.sparse.csc_matrix", Array]:
        """The loss's own curvature is left out, as in Ceres: with it, steps overshoot from far off."""
        older, newer, count = self.poses[self._older], self.poses[self._newer], 8 * self.free
        errors, by_older = _with_slopes(lambda moved: self._link_errors(moved, newer), older)
        slopes = np.hstack([by_older, _with_slopes(lambda moved: self._link_errors(older, moved), newer)[1]])
        camera_errors, by_camera = _with_slopes(lambda moved: _camera_errors(moved, self._rigid), self.poses)
        unknowns = np.arange(8 * len(self.poses)).reshape(-1, 8)
        of_links = np.hstack([unknowns[self._older], unknowns[self._newer]])
        weighted = slopes / _softening(errors)[:, None]
        terms = (
            (of_links, weighted @ slopes.swapaxes(1, 2), weighted @ errors[..., None]),
            (unknowns, by_camera @ by_camera.swapaxes(1, 2), by_camera @ camera_errors[..., None]),
        )
        entries = [np.broadcast_arrays(blocks, own[:, :, None], own[:, None]) for own, blocks, _ in terms]
        values, rows, columns = (np.concatenate(parts, axis=None) for parts in zip(*entries, strict=True))
        free = (rows < count) & (columns < count)
        gradient = sum(np.bincount(own.ravel(), pulls.ravel(), unknowns.size) for own, _, pulls in terms)
        return scipy.sparse.csc_matrix((values[free], (rows[free], columns[free]))), np.asarray(gradient)[:count]


def _softening(errors: Array) -> Array:
    return np.asarray(np.sqrt(1 + (errors / _OUTLIER_FROM) ** 2))


def _with_slopes(errors_of: Callable[[Array], Array], poses: Array) -> tuple[Array, Array]:
    """(poses, errors), and their slopes as (poses, parameters, errors)."""
    errors = errors_of(poses)
    return errors, ((errors_of(poses + _NUDGE * poses @ _GENERATORS[:, None]) - errors) / _NUDGE).swapaxes(0, 1)


def _solve(problem: _Problem) -> None:
    """Levenberg-Marquardt, with one sparse factorisation a step.

    SciPy's `least_squares` has only an iterative sparse method, which crawls along a chain of patches.
    """
    cost, damping = problem.cost(problem.poses), 1.0  # the least holds position, turn and scale, which are free
    curvature, gradient = problem.normal_equations()
    for _ in range(_STEPS):
        step = -scipy.sparse.linalg.spsolve(
            curvature + damping * scipy.sparse.identity(len(gradient), format="csc"), gradient
        )
        if not -gradient @ step > 0.5 + 1e-3 * cost:
            return
        if (tried := problem.cost(poses := problem.moved(step))) < cost:
            problem.poses, cost, damping = poses, tried, max(damping / _EASING, 1)
            curvature, gradient = problem.normal_equations()
        else:
            damping *= _STIFFENING


def adjusted(free: Sequence[Patch], held: Sequence[Patch], links: Sequence[Link], give: float = 1) -> list[Patch]:
    """The free patches with new poses. `held` are the others that the links name. `give` makes cameras less rigid."""
    if not links:
        return list(free)
    problem = _Problem([*free, *held], links, len(free), give)
    _solve(problem)
    poses: Sequence[Homography] = problem.poses @ np.linalg.inv(problem.lenses)
    return [replace(patch, surface_from_frame=pose) for patch, pose in zip(free, poses, strict=False)]


def cost(members: Sequence[Patch], links: Sequence[Link]) -> float:
    problem = _Problem(members, links, len(members))
    return problem.cost(problem.poses)


def misfit_px(patches: Mapping[int, Patch], link: Link) -> float:
    """Beyond the link's own error."""
    older_from_newer = patches[link.older].from_frame_of(patches[link.newer])
    return float(lengths(project(older_from_newer, link.newer_points) - link.older_points).mean()) - link.error_px


def _misfits(members: Sequence[Patch], links: Sequence[Link], least: float) -> list[Link]:
    """The worst first."""
    patches = {patch.id: patch for patch in members}
    misfits = [misfit_px(patches, link) / max(patches[link.older].keyframe.size) for link in links]
    return [links[index] for index in np.argsort(misfits)[::-1] if misfits[index] > least]


def _best_fit(members: Sequence[Patch], links: Sequence[Link]) -> list[Patch]:
    """An oblique view also looks rigid when tilted the opposite way, and cannot get back while it must stay so."""
    solved = adjusted(members, (), links)
    if not _misfits(solved, links, _STRAINED_FROM):
        return solved
    squarest = min(solved, key=lambda patch: patch.foreshortening)  # it holds the perspective meanwhile
    linked = adjusted([patch for patch in solved if patch is not squarest], [squarest], links, _GIVE)
    linked.insert(solved.index(squarest), squarest)
    freed = adjusted(linked, (), links)
    return min(solved, freed, key=lambda each: cost(each, links))


def adjusted_whole(members: Sequence[Patch], links: Sequence[Link]) -> tuple[list[Patch], list[Link]]:
    """All of a face's patches with new poses, and the links that the others contradict."""
    kept, false = list(links), list[Link]()
    while True:
        suspects = _misfits(solved := _best_fit(members, kept), kept, _FALSE_FROM)
        if not (worst := next((link for link in suspects if _is_spare(link, kept)), None)):
            return solved, false
        kept.remove(worst)
        false.append(worst)


def _is_spare(link: Link, links: Sequence[Link]) -> bool:
    """Whether the other links still tie its two patches together."""
    ends = np.array([(link.older, link.newer), *((each.older, each.newer) for each in links if each is not link)])
    graph = scipy.sparse.coo_matrix((np.ones(len(ends) - 1), ends[1:].T), shape=(ends.max() + 1,) * 2)
    pieces = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
    return bool(pieces[link.older] == pieces[link.newer])
