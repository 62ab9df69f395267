"""How well each place has been inspected, and which patch speaks for it.

Each patch marks the cells of its own frame that it inspected. Nothing is kept in surface coordinates, so adjusting
the map never invalidates the record.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from crackwatch.arrays import Array, Mask, Points
from crackwatch.model.cells import cell_centres, marked, opened
from crackwatch.model.geometry import bounds, inside, local_stretch, project
from crackwatch.model.patch import Patch
from crackwatch.stitch.surface_map import SurfaceMap

_BORDER_PX, _BORDER_QUALITY = 32, 0.5  # a result that the frame's edge cuts is provisional
_CLEARLY_BETTER = 1.4
_UNREADABLE_QUALITY = 0.3  # of a cell that is illegible or left out: even a frame's border is clearly better
_SLIVER_CELLS, _LAST_SLIVER_CELLS = 5, 3
_OBLIQUE, _GRAZING, _TURNING = 1.25, 2.2, 1.06  # foreshortening; and the ratio of two pixels


@dataclass(frozen=True)
class Worth:
    """Cells of one patch."""

    wanted: Mask  # new, or now seen clearly better
    as_good: Mask  # inspected by others, and no more clearly


@dataclass(frozen=True)
class BetterView:
    patch: Patch
    indices: Array  # of the points that it shows better
    points: Points  # where, in its own frame
    clearly: Array


def _readability(patch: Patch, points: Points) -> Array:
    factors = np.ones(len(points))
    if (poor := patch.measurable & ~patch.readable).any():
        factors[marked(poor, patch.keyframe.size, points)] = _UNREADABLE_QUALITY
    return factors


def view_quality(patch: Patch, points: Points) -> Array:
    """How finely a patch shows points of its frame: higher when closer, squarer, sharper and away from the edge."""
    width, height = patch.keyframe.size
    central = inside(points - _BORDER_PX, (width - 2 * _BORDER_PX, height - 2 * _BORDER_PX))
    focus = (patch.keyframe.sharpness + 0.03) ** 0.5 * _readability(patch, points)
    if patch.strip:  # a pier's flanks are foreshortened, and misplaced by the homography
        focus /= np.maximum(patch.strip.offsets(points) * 1.6, 1) ** 3
    return np.asarray(
        np.where(central, focus, focus * _BORDER_QUALITY) / local_stretch(patch.surface_from_frame, points)[0]
    )


def best_views(patches: Sequence[Patch], points: Points) -> list[Patch | None]:
    """For each point of their face, the patch that shows it best."""
    qualities = np.zeros((len(patches) + 1, len(points)))
    for row, patch in enumerate(patches, 1):
        seen = marked(patch.usable, patch.keyframe.size, there := patch.in_frame(points))
        qualities[row, seen] = view_quality(patch, there[seen])
    return [patches[row - 1] if row else None for row in qualities.argmax(axis=0)]


def _inspected_quality(patch: Patch, points: Points) -> Array:
    quality = np.zeros(len(points))
    if (seen := marked(patch.inspected & patch.measurable, patch.keyframe.size, points)).any():
        quality[seen] = view_quality(patch, points[seen])
    return quality


def _others(surface: SurfaceMap, patch: Patch, points: Points) -> Iterator[tuple[Patch, Points, Array]]:
    """Each other patch that may have inspected these points, where its frame shows them, and how well."""
    for other in surface.near(patch.face.id, bounds(project(patch.surface_from_frame, points))):
        if other.id != patch.id and other.inspected.any():
            there, bias = project(other.from_frame_of(patch), points), 1e-6 if other.id < patch.id else -1e-6
            yield other, there, (1 + bias) * _inspected_quality(other, there)  # of two equal views the older wins


def _best_elsewhere(surface: SurfaceMap, patch: Patch, points: Points) -> Array:
    return np.asarray(
        np.max([np.zeros(len(points)), *(quality for *_, quality in _others(surface, patch, points))], axis=0)
    )


def _without_slivers(surface: SurfaceMap, patch: Patch, wanted: Mask, side: int) -> Mask:
    """A sliver that sway uncovers along the frame's edge gets no tile of its own: a later frame will show more.

    One in the middle, where the rig hid the concrete before, has no such prospect. Nor has one that a drop on the
    lens may be about to hide.
    """
    if wanted.all() or patch.unreadable.any() or min(wanted.shape) <= 2 * side:
        return wanted
    kept, inner = opened(wanted, side), np.zeros_like(wanted)
    inner[side:-side, side:-side] = (wanted & patch.readable & ~kept)[side:-side, side:-side]
    if inner.any():
        places = project(patch.surface_from_frame, cell_centres(patch.keyframe.size)[inner])
        kept[inner] = ~is_covered(surface, patch.face.id, places)
    return kept


def _is_turning_into_view(surface: SurfaceMap, patch: Patch) -> bool:
    """Whether the camera is coming round a corner to this face, and so is about to see it more squarely."""
    if patch.role != "transit" or patch.foreshortening < _OBLIQUE:
        return False
    links = surface.links_of([patch])
    return surface.patches[links[0].older].pixel > _TURNING * patch.pixel if links else patch.foreshortening > _GRAZING


def worth_inspecting(surface: SurfaceMap, patch: Patch, *, last_look: bool) -> Worth:
    """What was left out is inspected too, so that its cracks are there if the engineer takes it in."""
    centres, usable = cell_centres(patch.keyframe.size), patch.measurable
    quality, elsewhere = np.zeros((2, *usable.shape))
    if usable.any() and (last_look or not _is_turning_into_view(surface, patch)):
        quality[usable], elsewhere[usable] = (
            view_quality(patch, centres[usable]),
            _best_elsewhere(surface, patch, centres[usable]),
        )
    wanted = quality > _CLEARLY_BETTER * elsewhere
    as_good = ~wanted & (_CLEARLY_BETTER * quality > elsewhere)
    if patch.strip:
        wanted &= patch.strip.offsets(centres) <= (2 if last_look else 1)
    return Worth(_without_slivers(surface, patch, wanted, _LAST_SLIVER_CELLS if last_look else _SLIVER_CELLS), as_good)


def is_covered(surface: SurfaceMap, face: int, points: Points) -> Array:
    """Which points of a face were inspected in a legible picture."""
    covered = np.zeros(len(points), bool)
    for patch in surface.near(face, bounds(points)):
        covered |= marked(patch.covered, patch.keyframe.size, patch.in_frame(points))
    return covered


def hand_over(surface: SurfaceMap, patch: Patch, cells: Mask) -> None:
    """Other patches give up these cells of this one."""
    for other in surface.overlapping(patch) if cells.any() else ():
        there = project(patch.from_frame_of(other), cell_centres(other.keyframe.size))
        if (lost := other.inspected & marked(cells, patch.keyframe.size, there)).any():
            surface.mark_inspected(other, other.inspected & ~lost)


def better_views(surface: SurfaceMap, patch: Patch, points: Points) -> tuple[Array, list[BetterView]]:
    """Which of these points of its frame a patch inspected, and the patches that inspected some of them better."""
    quality, found = _inspected_quality(patch, points), []
    own = np.flatnonzero(quality)
    # A line that shows in spite of blur is not refuted merely because the blur is there.
    clearly_from = _CLEARLY_BETTER * quality[own] / _readability(patch, points[own])
    for other, there, rival in _others(surface, patch, points[own]) if len(own) else ():
        if (better := rival > quality[own]).any():
            found.append(BetterView(other, own[better], there[better], (rival > clearly_from)[better]))
    return quality > 0, found
