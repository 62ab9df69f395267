"""Adjusts keyframes together, so that their links agree and each looks like a camera facing a plane.

Links alone leave the map's perspective free, and a degree of tilt in the first frame would bend a long
girder out of shape. Requiring every homography to be a rigid camera's removes that freedom. With the true
focal length this rectifies the surface; without it a usual one is assumed and weighs less.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import scipy

from crackwatch.arrays import Array, Homography
from crackwatch.model.geometry import centre, lengths, local_direction, project, similarity
from crackwatch.stitch.keyframe import Keyframe, Link

_USUAL_FOCAL = 0.8  # of the frame's long side
_RIGID_KNOWN, _RIGID_ASSUMED = 0.002, 0.01  # the stretch or shear that counts as one standard error
_TILT_RAD = 0.35
_ITERATIONS = 12
_NUDGE = 1e-7
_GENERATORS = np.eye(9)[:8].reshape(8, 3, 3)
_SAME_ROLL_RAD = np.radians(15)


def _frame_from_rays(keyframe: Keyframe) -> Homography:
    return similarity(keyframe.focal_px or _USUAL_FOCAL * max(keyframe.size), shift=centre(keyframe.size))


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


def _derivatives(
    errors: Callable[[Array], Array], poses: Array, columns: Array, unknowns: int
) -> "scipy.sparse.coo_matrix":
    """Of `errors` by the eight parameters of each pose. A negative column marks a pose that is held."""
    base = errors(poses)
    slopes = (errors(poses[None] @ (np.eye(3) + _NUDGE * _GENERATORS)[:, None]) - base) / _NUDGE
    parameter, item, error = np.indices(slopes.shape)
    free = columns[item] >= 0
    return scipy.sparse.coo_matrix(
        (slopes[free], ((item * base.shape[1] + error)[free], (columns[item] * 8 + parameter)[free])),
        shape=(base.size, unknowns),
    )


def adjusted(keyframes: Mapping[int, Keyframe], links: Sequence[Link], free: Sequence[int]) -> dict[int, Homography]:
    """New `surface_from_frame` for the free keyframes. The others that `links` name stay where they are."""
    ids = list(dict.fromkeys([*free, *(end for link in links for end in (link.older, link.newer))]))
    place = {keyframe_id: index for index, keyframe_id in enumerate(ids)}
    columns = np.where(np.arange(len(ids)) < len(free), np.arange(len(ids)), -1)
    lenses = np.array([_frame_from_rays(keyframes[keyframe_id]) for keyframe_id in ids])
    poses = np.array([keyframes[keyframe_id].surface_from_frame for keyframe_id in ids]) @ lenses
    rigid = np.array([_RIGID_KNOWN if keyframes[keyframe_id].focal_px else _RIGID_ASSUMED for keyframe_id in ids])
    older, newer = np.array([(place[link.older], place[link.newer]) for link in links]).T
    seen = np.array([link.older_points for link in links])
    rays = np.array([np.column_stack([link.newer_points, np.ones(len(link.newer_points))]).T for link in links])
    rays = np.linalg.inv(lenses[newer]) @ rays
    turns = np.array([keyframes[link.older].same_turn(keyframes[link.newer]) for link in links])
    weights = np.array([1 / link.error_px for link in links])[:, None, None]

    def link_errors(older_poses: Array, newer_poses: Array) -> Array:
        mapped = np.swapaxes(lenses[older] @ np.linalg.inv(older_poses) @ turns @ newer_poses @ rays, -1, -2)
        errors = (mapped[..., :2] / mapped[..., 2:] - seen) * weights
        return np.asarray(errors.reshape(*errors.shape[:-2], -1))

    def all_errors(poses: Array) -> Array:
        return np.concatenate([link_errors(poses[older], poses[newer]).ravel(), _camera_errors(poses, rigid).ravel()])

    def improved(poses: Array, errors: Array) -> tuple[Array, float]:
        """One Gauss-Newton step, and the fall in cost that it expects."""
        unknowns = 8 * len(free)
        by_older = _derivatives(lambda moved: link_errors(moved, poses[newer]), poses[older], columns[older], unknowns)
        by_newer = _derivatives(lambda moved: link_errors(poses[older], moved), poses[newer], columns[newer], unknowns)
        by_camera = _derivatives(lambda moved: _camera_errors(moved, rigid), poses, columns, unknowns)
        slopes = scipy.sparse.vstack([by_older + by_newer, by_camera], format="csr")
        # Slight damping holds the position, turn and scale, which nothing else fixes.
        gradient = slopes.T @ errors
        step = scipy.sparse.linalg.spsolve((slopes.T @ slopes + scipy.sparse.identity(unknowns)).tocsc(), -gradient)
        moved = poses.copy()
        moved[: len(free)] = poses[: len(free)] @ (np.eye(3) + np.tensordot(step.reshape(-1, 8), _GENERATORS, 1))
        return moved, float(-gradient @ step)

    errors = all_errors(poses)
    best, least_cost = poses, errors @ errors
    for _ in range(_ITERATIONS):
        poses, expected_gain = improved(poses, errors)
        if not np.isfinite(poses).all() or not np.linalg.det(poses).all():
            break
        errors = all_errors(poses)
        if errors @ errors < least_cost:
            best, least_cost = poses, errors @ errors
        if expected_gain < 0.5 + 1e-3 * least_cost:
            break
    return {
        keyframe_id: best[index] / best[index, 2, 2] @ np.linalg.inv(lenses[index])
        for index, keyframe_id in enumerate(free)
    }


def misfit_px(keyframes: Mapping[int, Keyframe], link: Link) -> float:
    older_from_newer = keyframes[link.older].from_frame_of(keyframes[link.newer])
    return float(lengths(project(older_from_newer, link.newer_points) - link.older_points).mean())


def anchoring(keyframes: Sequence[Keyframe]) -> Homography:
    """The similarity that levels a segment and keeps the centre of its first keyframe in place, at unit scale."""
    levelled = [keyframe for keyframe in keyframes if keyframe.level_rad is not None] or keyframes
    headings = np.array(
        [
            local_direction(
                keyframe.surface_from_frame,
                centre(keyframe.size),
                np.array([np.cos(keyframe.level_rad or 0), np.sin(keyframe.level_rad or 0)]),
            )
            for keyframe in levelled
        ]
    )
    # Averaging takes the sway out. Frames turned far from the first, as on a deck's return lane, have no say.
    offsets = np.angle(np.exp(1j * (headings - headings[0])))
    # A circled pier is already level: its x runs round it.
    heading = 0.0 if keyframes[0].girth else headings[0] + offsets[np.abs(offsets) < _SAME_ROLL_RAD].mean()
    turned = similarity(1 / keyframes[0].units_per_px, -heading)
    return np.asarray(similarity(shift=centre(keyframes[0].size) - project(turned, keyframes[0].middle)) @ turned)
