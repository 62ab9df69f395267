"""Finds the homography between two patches, or refuses to."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from crackwatch.arrays import Array, Grey, Homography, Points
from crackwatch.model.cells import grown, marked
from crackwatch.model.geometry import Size, facing, grid, lengths, local_scale, project, resizing
from crackwatch.model.patch import LINK_POINTS, Link, Patch
from crackwatch.model.shapes import Strip
from crackwatch.stitch.creases import hinged_motion, line_through
from crackwatch.stitch.features import Features, unit
from crackwatch.stitch.planes import Matches
from crackwatch.stitch.texture import normalised

_RATIO = 0.85
_BLOCK_FEATURES = 256  # so that their likenesses stay in the processor's cache
_FEW_BLOCKS = 4  # are not worth threads
_LEAST_INLIERS = 12
_TRACKED_ERROR_SHARE = 0.004  # of the frame's long side
_BLOCK_PX = 24
_COMPARABLE, _BOLD, _OWN_LINE_PX = 0.3, 4, 30  # a logarithm of scale; times the usual contrast; thumbnail pixels
_LINE_KERNEL = np.ones((7, 7), np.uint8)
_LEAST_LIKENESS, _LEAST_BLOCKS = 0.4, 6


@dataclass(frozen=True)
class Described:
    patch: Patch
    features: Features  # those within it

    @property
    def size(self) -> Size:
        return self.patch.keyframe.size


@dataclass(frozen=True)
class Registration:
    older_from_newer: Homography
    link: Link
    matches: int  # of features; none if only tracking ties the two


def _two_best(likeness: Array) -> tuple[Array, Array, Array]:
    """For each row: where the greatest is, its value, and the next greatest."""
    best = np.arange(len(likeness)), likeness.argmax(axis=1)
    top, likeness[best] = likeness[best], 0
    return best[1], top, likeness.max(axis=1)


@lru_cache(16)  # two photos are matched to divide them, to follow a face, and to join faces
def _nearest(older: bytes, newer: bytes) -> tuple[Array, ...]:
    known, sought = (unit(np.frombuffer(each, np.uint8).reshape(-1, 128)) for each in (older, newer))
    blocks = np.array_split(sought, len(sought) // _BLOCK_FEATURES + 1)
    with ThreadPoolExecutor(cv2.getNumThreads()) as pool:
        found = (pool.map if len(blocks) > _FEW_BLOCKS else map)(lambda block: _two_best(block @ known.T), blocks)
        return tuple(map(np.concatenate, zip(*found, strict=True)))


def matched(
    older: Features, newer: Features, asked: Array, expected: Points | None = None, radius_px: float = 0
) -> tuple[Array, Array]:
    """Indices into each of distinctive pairs, for the `asked` features of `newer`."""
    if len(asked) == 0 or len(older.points) < 2:
        return np.empty(0, int), np.empty(0, int)
    best, top, second = _nearest(older.descriptors.tobytes(), newer.descriptors[asked].tobytes())
    good = 1 - top < _RATIO**2 * (1 - second)
    if expected is not None:
        good = (top > 0.75) & (lengths(older.points[best] - expected[asked]) < radius_px)
    # Many corners along one edge may pick the same partner.
    partners, first = np.unique(best[good], return_index=True)
    return partners, asked[good][first]


def resemblance(older: Features, newer: Features) -> int:
    """A quick count of matches, to rank the keyframes that are worth registering."""
    return len(matched(older, newer, np.arange(0, len(newer.points), max(len(newer.points) // 400, 1)))[0])


def plausible(transform: Homography, points: Points) -> bool:
    """Whether a camera could see these points of a flat surface so: not mirrored, not grazing, about as far off."""
    if not np.isfinite(transform).all() or np.linalg.det(transform) <= 0:
        return False
    scales = local_scale(transform, points)
    return bool(scales.max() < 8 * scales.min() and 0.15 < np.median(scales) < 7)


def _fit(
    older_points: Points, newer_points: Points, size: Size, tolerance_px: float
) -> tuple[Homography, Array] | None:
    if len(older_points) < _LEAST_INLIERS:
        return None
    transform, inliers = cv2.findHomography(
        newer_points, older_points, cv2.USAC_FAST, tolerance_px, maxIters=4000, confidence=0.999
    )
    if transform is None or (kept := inliers.ravel() > 0).sum() < _LEAST_INLIERS:
        return None
    if (
        cv2.contourArea(cv2.convexHull(newer_points[kept])) < 0.06 * size[0] * size[1]
    ):  # too small a patch to show perspective
        affine, _ = cv2.estimateAffine2D(newer_points[kept], older_points[kept], ransacReprojThreshold=3 * tolerance_px)
        transform = None if affine is None else np.vstack([affine, [0, 0, 1]])
    else:
        transform, _ = cv2.findHomography(newer_points[kept], older_points[kept])
    transform = None if transform is None else facing(transform, newer_points[kept].mean(axis=0))
    return (transform, kept) if transform is not None and plausible(transform, newer_points[kept]) else None


def _fit_strips(
    older_points: Points, newer_points: Points, older: Strip, newer: Strip, tolerance_px: float
) -> tuple[Homography, Array] | None:
    """A similarity that is exact midway between the strips, where both see the pier equally aslant."""
    kept = np.maximum(older.offsets(older_points), newer.offsets(newer_points)) <= 1.5
    off_seam = np.abs(older_points[:, 0] - older.centre_x + newer_points[:, 0] - newer.centre_x)
    for widening in (3, 1):
        if kept.sum() < _LEAST_INLIERS:
            return None
        fit, inliers = cv2.estimateAffinePartial2D(
            newer_points[kept], older_points[kept], ransacReprojThreshold=widening * tolerance_px
        )
        if fit is None or inliers.sum() < _LEAST_INLIERS:
            return None
        kept[kept] = inliers.ravel() > 0
        kept &= off_seam <= np.sort(off_seam[kept])[min(max(kept.sum() // 2, 2 * _LEAST_INLIERS), kept.sum() - 1)]
    return np.vstack([fit, [0, 0, 1]]), kept


def _spread(points: Points) -> Points:
    """LINK_POINTS of the points, as far apart as may be."""
    chosen, distance = [], lengths(points - points.mean(axis=0))
    for _ in range(LINK_POINTS):
        chosen.append(points[distance.argmax()])
        distance = (
            np.minimum(distance, lengths(points - chosen[-1])) if len(chosen) > 1 else lengths(points - chosen[0])
        )
    return np.array(chosen, float)


def _shown(described: Described) -> Grey:
    size = described.features.thumbnail.shape[::-1]
    return cv2.resize(described.patch.shown.view(np.uint8), size, interpolation=cv2.INTER_NEAREST)


def _overlaid(
    older: Described, newer: Described, older_from_newer: Homography, places: Points
) -> tuple[Grey, Grey, Array]:
    """Both thumbnails in the pixels of the coarser one, and where they overlap round the newer's `places`."""
    old, new = older.features.thumbnail, newer.features.thumbnail
    shrink = resizing(new.shape[1] / newer.size[0])
    transform = resizing(old.shape[1] / older.size[0]) @ older_from_newer @ np.linalg.inv(shrink)
    hull = cv2.convexHull(project(shrink, places).astype(np.int32))
    around = np.zeros_like(new)
    cv2.fillConvexPoly(around, hull, (1,))
    cv2.polylines(around, [hull], True, (1,), 2 * _BLOCK_PX)
    in_old, in_new = _shown(older), _shown(newer) & around

    def warped(picture: Grey, onto: Grey, by: Homography) -> Grey:
        return cv2.warpPerspective(picture, by, onto.shape[::-1])

    if local_scale(transform, np.array(new.shape[::-1]) / 2) > 1.2:
        back = np.linalg.inv(transform)
        return warped(old, new, back), new, warped(in_old, new, back) & in_new
    return old, warped(new, old, transform), warped(in_new, old, transform) & in_old


def _likeness(old: Grey, new: Grey, overlap: Array) -> float:
    """The typical correlation of small blocks. Formwork panels share lines and tie holes, but not their grain."""
    blocks = max(old.shape[1] // _BLOCK_PX, 1), max(len(old) // _BLOCK_PX, 1)
    first, second = (normalised(picture).astype(np.float32) - 128 for picture in (old, new))

    def block_mean(values: Array) -> Array:
        return cv2.resize(values, blocks, interpolation=cv2.INTER_AREA)

    energy = np.sqrt(block_mean(first * first) * block_mean(second * second))
    usable = (block_mean(overlap.astype(np.float32)) > 0.9) & (energy > 30)
    return (
        float(np.percentile(block_mean(first * second)[usable] / energy[usable], 60))
        if usable.sum() >= _LEAST_BLOCKS
        else 0.0
    )


def tells_apart(older: Described, newer: Described, found: Registration) -> bool:
    """Panels from one mould share even their grain. But a dark line on one, and not on the other, is their own."""
    places = found.link.newer_points
    if abs(np.log(local_scale(found.older_from_newer, places.mean(axis=0)))) > _COMPARABLE:
        return False
    old, new, overlap = _overlaid(older, newer, found.older_from_newer, places)
    if not (both := ~grown(np.pad(overlap[1:-1, 1:-1] == 0, 1, constant_values=True), _BLOCK_PX)).any():
        return False
    # Only thin dark lines show in these, and not the edge of a shadow that has moved.
    lines = (cv2.morphologyEx(cv2.blur(each, (3, 3)), cv2.MORPH_BLACKHAT, _LINE_KERNEL) for each in (old, new))
    first, second = (np.float32(1 / (each[both].mean() + 0.5)) * each for each in lines)
    for one, other in ((first, second), (second, first)):
        own = (one > _BOLD) & (cv2.dilate(other, _LINE_KERNEL) < one / 2.5) & both
        extents = cv2.connectedComponentsWithStats(grown(own, 1).view(np.uint8))[2][1:, 2:4]
        if extents.max(initial=0) > _OWN_LINE_PX:
            return True
    return False


def _registration(
    older: Described,
    newer: Described,
    transform: Homography,
    places: Points,
    error_px: float,
    matches: int,
    *,
    verify: bool,
) -> Registration | None:
    old, new, overlap = _overlaid(older, newer, transform, places)
    if verify and _likeness(old, new, overlap) < _LEAST_LIKENESS:
        return None
    log_gain = float(np.log((cv2.mean(new, overlap)[0] + 1) / (cv2.mean(old, overlap)[0] + 1)))
    # Strips lie side by side in one plane, which points along a single line would not say.
    places = grid(newer.size, 4, 3) if newer.patch.strip else _spread(places)
    return Registration(
        transform, Link(older.patch.id, newer.patch.id, project(transform, places), places, error_px, log_gain), matches
    )


def register(
    older: Described, newer: Described, guess: Homography | None = None, reach: float = 0.0, *, verify: bool = True
) -> Registration | None:
    """With a `guess` of older from newer, matches must lie within `reach` (a share of the frame) of it."""
    old, new = older.features, newer.features
    asked, expected, radius_px = np.arange(len(new.points)), None, reach * max(older.size)
    if guess is not None:
        expected = project(guess, new.points)
        asked = asked[lengths(expected - np.clip(expected, 0, older.size)) < radius_px]
    in_old, in_new = matched(old, new, asked, expected, radius_px)
    pairs, tolerance_px = (old.points[in_old], new.points[in_new]), 2.0 * old.pixel_px
    if older.patch.strip and newer.patch.strip:
        fit = _fit_strips(*pairs, older.patch.strip, newer.patch.strip, tolerance_px)
    else:
        fit = _fit(*pairs, newer.size, tolerance_px)
    if not fit:
        return None
    transform, kept = fit
    places = new.points[in_new][kept]
    scatter_px = float(np.sqrt(np.mean(lengths(project(transform, places) - old.points[in_old][kept]) ** 2)))
    return _registration(
        older,
        newer,
        transform,
        places,
        max(scatter_px * (LINK_POINTS / len(places)) ** 0.5, 0.1),
        len(places),
        verify=verify,
    )


def register_round_edge(older: Described, newer: Described, beside: Homography, ends: Points) -> Registration | None:
    """For patches whose neighbours are tied by `beside`. `ends` are those of the edge, in the newer frame."""
    old, new = older.features, newer.features
    in_old, in_new = matched(old, new, np.arange(len(new.points)))
    matches = Matches(new.points[in_new].astype(float), old.points[in_old].astype(float))
    if not (found := hinged_motion(matches, beside, line_through(ends), newer.size)):
        return None
    places = np.vstack([matches.here[found[1]], np.linspace(ends[0], ends[1], LINK_POINTS)])
    error_px = _TRACKED_ERROR_SHARE * max(newer.size)
    return (
        _registration(older, newer, found[0], places, error_px, len(places), verify=False)
        if plausible(found[0], places)
        else None
    )


def from_tracking(older: Described, newer: Described, older_from_newer: Homography) -> Registration | None:
    """A loose link, for frames too blurred or bare for features that optical flow still followed."""
    places = grid(newer.size, 12, 8)
    places = places[marked(newer.patch.shown, newer.size, places)]
    places = places[marked(older.patch.shown, older.size, project(older_from_newer, places))]
    if len(places) < LINK_POINTS or not plausible(older_from_newer, places):
        return None
    return _registration(
        older, newer, older_from_newer, places, _TRACKED_ERROR_SHARE * max(newer.size), 0, verify=False
    )
