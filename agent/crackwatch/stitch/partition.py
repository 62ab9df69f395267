"""Shares a keyframe out among the faces that it shows, by how each pixel moves.

A pixel is left out only on evidence: it moves otherwise than any face, or it is blank and looks like none. Where
motion says nothing, the nearest edge in the picture decides.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from crackwatch.arrays import Array, Grey, Image, Mask, Points
from crackwatch.model.cells import all_cells, cell_centres, grown, joined_to, larger_than, rim
from crackwatch.model.geometry import Size, centre, inside, project, resizing, similarity
from crackwatch.model.shapes import Strip
from crackwatch.stitch.parallax import BLOCK_PX, Parallax
from crackwatch.stitch.planes import Layer, find_barrel, find_layers, meeting_line, pier_layers
from crackwatch.stitch.view import Partner

_OFF = 1  # the label of what belongs to no face; 0 is undecided, and faces follow
_FLOW_TOLERANCE_PX = 0.6
_LEAST_FLOW_SHARE, _LEAST_MATCHES = 0.025, 10
_AGREES, _CLEARLY, _DISAGREES, _STILL = 0.5, 0.12, 0.3, 0.6
_BLANK, _TEXTURED = 2, 1.0  # in grey levels: the range among neighbouring blocks, and the contrast
_LEAST_FACE, _LEAST_PIECE = 0.04, 0.004  # shares of the frame
_OTHER_COLOUR = 22  # in grey levels
_BAR_BELOW, _LEAST_SIDE_PX = 24, 64
_BESIDE_EDGE, _LEAST_EDGE = 6, 0.15  # blocks; share of the frame's short side


@dataclass(frozen=True)
class Region:
    """What a frame shows of one face."""

    cells: Mask
    normal: Array | None = None


@dataclass(frozen=True)
class Partition:
    regions: list[Region]  # the largest first
    edges: dict[tuple[int, int], Points] = field(default_factory=dict)  # by regions: its two ends, in frame pixels
    rig: Mask | None = None  # the cells that move with the camera; None if there was no parallax to tell by

    @property
    def cells(self) -> Mask:
        return np.asarray(np.any([region.cells for region in self.regions], axis=0))


class _Window:
    """The part of a thumbnail that lies between its black bars, if it has any."""

    def __init__(self, thumbnail: Grey, size: Size) -> None:
        lit = thumbnail > _BAR_BELOW if thumbnail.max() > 2 * _BAR_BELOW else np.ones(thumbnail.shape, bool)
        rows, columns = (np.flatnonzero(lit.any(axis=axis)) for axis in (1, 0))
        self.area, self._size = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], size
        self.from_frame = similarity(shift=(-columns[0], -rows[0])) @ resizing(thumbnail.shape[1] / size[0])
        self._extent = columns[-1] + 1 - columns[0], rows[-1] + 1 - rows[0]

    def in_cells(self, values: Array) -> Array:
        """A picture of the window at any resolution, read at each of the frame's cells. The bars read 0."""
        points = project(self.from_frame, cell_centres(self._size))
        shares = np.clip((points + 0.5) / self._extent, 0, 1 - 1e-9)
        column, row = np.moveaxis((shares * values.shape[::-1]).astype(int), -1, 0)
        return np.asarray(values[row, column] * inside(points + 1, (self._extent[0] + 2, self._extent[1] + 2)))


def undivided(thumbnail: Grey, size: Size, rig: Mask | None = None) -> Partition:
    """With no parallax, all is one face but what was found earlier to move with the camera."""
    shown = _Window(thumbnail, size).in_cells(np.ones((1, 1), bool))
    if rig is not None and rig.shape == shown.shape:
        shown &= ~rig
    return Partition([Region(shown if shown.any() else all_cells(size))])


def _shrunk_by(mask: Mask, by: int) -> Mask:
    return ~grown(~mask, by)


def _face_seeds(supports: Array, stillness: Array) -> Array:
    """Each block's layer, counted from 1, where that clearly explains it best, and better than no motion; or else 0."""
    ranked = np.sort(np.concatenate([stillness[None], supports]), axis=0)
    decided, best = (
        (supports.max(axis=0) > np.maximum(stillness, _AGREES)) & (ranked[-1] - ranked[-2] > _CLEARLY),
        supports.argmax(axis=0),
    )
    seeds = np.zeros(best.shape, np.int32)
    for index in range(len(supports)):
        seeds[larger_than(_shrunk_by(decided & (best == index), 2), _LEAST_PIECE * best.size / 4)] = index + 1
    return seeds


def _unlike(colours: Image, faces: Sequence[Mask], unexplained: Mask) -> Mask:
    """What is not seen to move with a face, is open to the frame's edge, and has the colour of no face.

    That is the sky, and background that is about to be hidden. A wide crack is blank too, but it is dark.
    """
    blank = cv2.morphologyEx(colours[..., 1], cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) <= _BLANK
    blue, green, red = colours.astype(np.int16).transpose(2, 0, 1)
    tones = np.array([green, 2 * (blue - green), 2 * (red - green)])
    unlike = blank | unexplained
    for face in faces:
        # The sky beside an edge seems to move with it, so the face's colours are taken from its grain.
        grain = face & ~grown(blank, 1)
        sample = tones[:, grain if grain.mean() > 3 * _LEAST_PIECE else face][:, ::7]
        low, usual, high = np.percentile(sample, (10, 50, 90), axis=1)[..., None, None]
        other = (tones < low - _OTHER_COLOUR) | (tones > high + _OTHER_COLOUR)
        unlike &= other[1] | other[2] | (other[0] & (green > usual[0]))
        unlike &= unexplained | (blue > 0.7 * (usual[0] + usual[1] / 2))
    return larger_than(joined_to(unlike, rim(blank)), _LEAST_PIECE * blank.size) if unlike.any() else np.asarray(unlike)


def _foreign(parallax: Parallax, faces: Sequence[Layer], support: Array, in_view: Mask) -> tuple[Mask, Mask]:
    """The blocks that show detail which no face explains, and those of them that move with the camera."""
    textured = parallax.contrast > _TEXTURED
    unexplained = textured & (support < _AGREES)
    still = (parallax.stillness > np.maximum(support + _CLEARLY, _STILL)) & parallax.moves(faces[0])
    # Where the face leaves the picture, what stays behind shows by hiding the concrete that arrives.
    rig = textured & still & (in_view | parallax.fetched(unexplained, faces[0]))
    rig = larger_than(rig, _LEAST_PIECE * rig.size / 4)
    # Concrete that the rig hides in the other picture is unexplained too, and no less concrete.
    behind_rig = parallax.fetched(grown(rig, 2), Layer([np.linalg.inv(faces[0].motions[0])]))
    other = unexplained & (support < _DISAGREES) & in_view & ~behind_rig
    return rig | _shrunk_by(larger_than(other, _LEAST_PIECE * rig.size), 1), rig


def _flooded(colours: Image, seeds: Array) -> Array:
    """Grows the seeds until they meet, which they do at the boldest edges."""
    labels = cv2.watershed(cv2.copyMakeBorder(colours, 1, 1, 1, 1, cv2.BORDER_REPLICATE), np.pad(seeds, 1))[1:-1, 1:-1]
    beside = cv2.dilate(labels.clip(0).astype(np.uint8), np.ones((3, 3), np.uint8))
    return np.where(labels > 0, labels, beside)


def _split_at_edges(
    labels: Array, seeds: Array, faces: dict[int, Layer], parallax: Parallax
) -> Iterator[tuple[int, int, Points]]:
    """Near an edge both faces move alike, so the edge's line must part them. Gives each edge's labels and ends."""
    for (one, first), (other, second) in itertools.combinations(faces.items(), 2):
        line = meeting_line(first.motions[0], second.motions[0], parallax.size)
        across = parallax.points @ line[:2] + line[2]
        sides = [np.sign(across[seeds == label]).mean() for label in (one, other)]
        if abs(sides[0] - sides[1]) < 1.2:
            continue
        side, pair = np.sign(sides[0] - sides[1]), (labels == one) | (labels == other)
        parted = np.where(
            pair & ((seeds == 0) | (np.abs(across) < 3 * _BESIDE_EDGE * BLOCK_PX)),
            np.where(side * across > 0, one, other),
            labels,
        )
        # The planes of a web and a far flange also meet, but in the air.
        middle = centre(parallax.size) - line[:2] * (centre(parallax.size) @ line[:2] + line[2])
        along = middle + np.arange(-max(parallax.size), max(parallax.size), BLOCK_PX)[:, None] * (-line[1], line[0])
        shared = np.ones(len(along), bool)
        for label, way in ((one, side), (other, -side)):
            beside = along + way * _BESIDE_EDGE * BLOCK_PX * line[:2]
            shared &= inside(beside, parallax.size)
            column, row = ((beside[shared] + 0.5) // BLOCK_PX).astype(int).T
            shared[shared] = parted[row, column] == label
        if shared.sum() * BLOCK_PX > _LEAST_EDGE * min(parallax.size):
            labels[:] = parted
            yield one, other, along[shared][[0, -1]]


def _seeds(parallax: Parallax, layers: list[Layer], colours: Image) -> tuple[Array, dict[int, Layer], Mask]:
    """The labels that there is evidence for, the faces by their labels, and the blocks of the rig."""
    supports = np.array([parallax.support(layer) for layer in layers])
    owners = _face_seeds(supports, parallax.stillness)
    seeds, faces, rig = np.zeros_like(owners), dict[int, Layer](), np.zeros(owners.shape, bool)
    for index, layer in enumerate(layers, 1):
        if layer.distant:
            seeds[owners == index] = _OFF
        elif (owners == index).mean() > _LEAST_FACE / 3:
            seeds[owners == index], faces[_OFF + index] = _OFF + index, layer
    if faces:
        best = supports[[label - _OFF - 1 for label in faces]].max(axis=0)
        in_view = np.all([parallax.stays_in_view(face) for face in faces.values()], axis=0)
        foreign, rig = _foreign(parallax, list(faces.values()), best, in_view)
        unlike = _unlike(colours, [seeds == label for label in faces], best < _AGREES)
        seeds[grown(unlike, 3)] = 0
        seeds[foreign | unlike] = _OFF
    return seeds, faces, grown(rig, 1)


def _partition(parallax: Parallax, layers: list[Layer], small: Image, window: _Window) -> Partition | None:
    colours = small[window.area][: parallax.size[1], : parallax.size[0]]
    colours = cv2.resize(colours, parallax.contrast.shape[::-1], interpolation=cv2.INTER_AREA)
    seeds, faces, rig = _seeds(parallax, layers, colours)
    labels = _flooded(colours, seeds)
    edges = list(_split_at_edges(labels, seeds, faces, parallax))
    cells = window.in_cells(np.where(rig | grown(labels == _OFF, 1), _OFF, labels))
    regions = {label: larger_than(cells == label, _LEAST_FACE / 3 * cells.size) for label in faces}
    order = sorted(
        (label for label in faces if regions[label].mean() > _LEAST_FACE), key=lambda label: -regions[label].sum()
    )
    if not order:
        return None
    return Partition(
        [Region(regions[label], faces[label].normal) for label in order],
        {
            (order.index(one), order.index(other)): project(np.linalg.inv(window.from_frame), ends)
            for one, other, ends in edges
            if one in order and other in order
        },
        window.in_cells(rig),
    )


class FlowPair:
    """A video frame's thumbnail and its partner."""

    def __init__(self, small: Image, partner: Partner, size: Size) -> None:
        self._small, self._window = small, _Window(grey := cv2.cvtColor(small, cv2.COLOR_BGR2GRAY), size)
        area = self._window.area
        self._guess = cv2.resize(partner.flow, grey.shape[::-1])[area]
        usable = min(grey[area].shape) >= _LEAST_SIDE_PX and grey.shape == partner.thumbnail.shape
        self._parallax = Parallax(grey[area], partner.thumbnail[area], self._guess) if usable else None

    @property
    def matched_share(self) -> float:
        return self._parallax.matched_share if self._parallax else 0.0

    def barrel(self) -> float | None:
        if not self._parallax or self._small[self._window.area].shape != self._small.shape:
            return None
        return find_barrel(self._parallax.matches()[0], self._parallax.size, _FLOW_TOLERANCE_PX)

    def partition(self, focal_px: float | None, strip: Strip | None) -> Partition | None:
        if not (parallax := self._parallax):
            return None
        (matches, tried), zoom = parallax.matches(), self._window.from_frame[0, 0]
        least = max(round(_LEAST_FLOW_SHARE * tried), _LEAST_MATCHES)
        if strip:
            column = project(self._window.from_frame, np.array([strip.centre_x, 0]))[0].clip(0, parallax.size[0] - 1)
            layers = pier_layers(matches, np.median(self._guess[:, int(column)], axis=0), _FLOW_TOLERANCE_PX, least)
        else:
            layers = find_layers(matches, parallax.size, focal_px and focal_px * zoom, _FLOW_TOLERANCE_PX, least)
        return _partition(parallax, layers, self._small, self._window) if layers else None
