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
_FALSE_FROM = 0.015  # of the frame's long side
_ROUNDS, _STEPS_A_ROUND = 5, 4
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

    def __init__(self, patches: Sequence[Patch], links: Sequence[Link], free: int) -> None:
        place = {patch.id: index for index, patch in enumerate(patches)}
        self.free = free
        self.lenses = np.array([patch.keyframe.frame_from_rays for patch in patches])
        self.poses = np.array([patch.surface_from_frame for patch in patches]) @ self.lenses
        self._rigid = np.array([_RIGID_KNOWN if patch.keyframe.focal_px else _RIGID_ASSUMED for patch in patches])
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

    def errors(self, poses: Array) -> Array:
        by_link = self._link_errors(poses[self._older], poses[self._newer])
        return np.concatenate([by_link.ravel(), _camera_errors(poses, self._rigid).ravel()])

    def slopes(self, poses: Array) -> "scipy.sparse.csr_matrix":
        older, newer = poses[self._older], poses[self._newer]
        by_older = self._slopes_of(lambda moved: self._link_errors(moved, newer), poses, self._older)
        by_newer = self._slopes_of(lambda moved: self._link_errors(older, moved), poses, self._newer)
        by_camera = self._slopes_of(lambda moved: _camera_errors(moved, self._rigid), poses, np.arange(len(poses)))
        return scipy.sparse.vstack([by_older + by_newer, by_camera], format="csr")

    def _slopes_of(self, errors: Callable[[Array], Array], poses: Array, chosen: Array) -> "scipy.sparse.coo_matrix":
        base = errors(poses[chosen])
        slopes = (errors(poses[chosen] + _NUDGE * self.poses[chosen] @ _GENERATORS[:, None]) - base) / _NUDGE
        parameter, item, error = np.indices(slopes.shape)
        free = chosen[item] < self.free
        places = (item * base.shape[1] + error)[free], (chosen[item] * 8 + parameter)[free]
        return scipy.sparse.coo_matrix((slopes[free], places), shape=(base.size, 8 * self.free))

    def loss(self, squares: Array) -> Array:
        """Soft L1 on the links. Its curvature is left out, as in Ceres: with it, steps overshoot from far off."""
        root = np.sqrt(1 + squares[: self._seen.size] / _OUTLIER_FROM**2)
        loss = np.array([squares, np.ones_like(squares), np.zeros_like(squares)])
        loss[:2, : self._seen.size] = 2 * _OUTLIER_FROM**2 * (root - 1), 1 / root
        return loss


def _improve(problem: _Problem) -> bool:
    """A few steps of SciPy's solver. Returns whether more would be worthwhile.

    Its sparse method crawls along a chain of patches. So it is given, as unknowns, the changes wanted in the errors;
    one sparse factorisation turns those into changes of the poses.
    """
    errors = problem.errors(problem.poses)
    costs, weights, _ = problem.loss(errors**2)
    slopes = scipy.sparse.diags(np.sqrt(weights)) @ problem.slopes(problem.poses)
    # Slight damping holds the position, turn and scale, which nothing else fixes.
    solve = scipy.sparse.linalg.splu((slopes.T @ slopes + scipy.sparse.identity(slopes.shape[1])).tocsc()).solve
    gradient = slopes.T @ (np.sqrt(weights) * errors)
    if (hoped := gradient @ solve(gradient)) < 0.5 + 1e-3 * costs.sum():
        return False
    change = scipy.sparse.linalg.LinearOperator(
        slopes.T.shape, lambda wanted: solve(slopes.T @ wanted), lambda pull: slopes @ solve(pull), dtype=float
    )
    solution = scipy.optimize.least_squares(
        lambda wanted: problem.errors(problem.moved(change @ wanted)),
        np.zeros(len(errors)),
        lambda wanted: scipy.sparse.linalg.aslinearoperator(problem.slopes(problem.moved(change @ wanted))) @ change,
        loss=problem.loss,
        x_scale=2 * hoped**0.5,
        ftol=1e-2,
        max_nfev=_STEPS_A_ROUND,
        tr_options={"maxiter": 20, "atol": 1e-3, "btol": 1e-3},
    )
    problem.poses = problem.moved(change @ solution.x)
    return bool(2 * solution.cost < 0.98 * costs.sum())


def adjusted(free: Sequence[Patch], held: Sequence[Patch], links: Sequence[Link]) -> list[Patch]:
    """The free patches with new poses. `held` are the others that the links name."""
    if not links:
        return list(free)
    problem = _Problem([*free, *held], links, len(free))
    for _ in range(_ROUNDS):
        if not _improve(problem):
            break
    poses: Sequence[Homography] = problem.poses @ np.linalg.inv(problem.lenses)
    return [replace(patch, surface_from_frame=pose) for patch, pose in zip(free, poses, strict=False)]


def cost(members: Sequence[Patch], links: Sequence[Link]) -> float:
    problem = _Problem(members, links, len(members))
    return float(problem.loss(problem.errors(problem.poses) ** 2)[0].sum())


def misfit_px(patches: Mapping[int, Patch], link: Link) -> float:
    """Beyond the link's own error."""
    older_from_newer = patches[link.older].from_frame_of(patches[link.newer])
    return float(lengths(project(older_from_newer, link.newer_points) - link.older_points).mean()) - link.error_px


def adjusted_whole(members: Sequence[Patch], links: Sequence[Link]) -> tuple[list[Patch], list[Link]]:
    """All of a face's patches with new poses, and the links that the others contradict."""
    kept, false = list(links), list[Link]()
    while True:
        patches = {patch.id: patch for patch in adjusted(members, (), kept)}
        misfits = [misfit_px(patches, link) / max(patches[link.older].keyframe.size) for link in kept]
        suspects = (kept[index] for index in np.argsort(misfits)[::-1] if misfits[index] > _FALSE_FROM)
        if not (worst := next((link for link in suspects if _is_spare(link, kept)), None)):
            return list(patches.values()), false
        kept.remove(worst)
        false.append(worst)


def _is_spare(link: Link, links: Sequence[Link]) -> bool:
    """Whether the other links still tie its two patches together."""
    ends = np.array([(link.older, link.newer), *((each.older, each.newer) for each in links if each is not link)])
    graph = scipy.sparse.coo_matrix((np.ones(len(ends) - 1), ends[1:].T), shape=(ends.max() + 1,) * 2)
    pieces = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
    return bool(pieces[link.older] == pieces[link.newer])
