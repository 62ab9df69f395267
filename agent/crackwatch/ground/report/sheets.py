"""An element's maps: its faces unfolded side by side, and then numbered sheets with distances along them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from crackwatch.arrays import Array, Homography, Image, Points
from crackwatch.ground.report.blocks import Block
from crackwatch.ground.report.drawing import WIDTH, Drawing, round_step
from crackwatch.ground.report.subjects import Element, Entry, distinct
from crackwatch.ground.report.units import Units, figure
from crackwatch.model import outlines
from crackwatch.model.findings import lines_on
from crackwatch.model.geometry import bounds, project, similarity
from crackwatch.model.shapes import Plane, touching
from crackwatch.stitch.edges import folds
from crackwatch.stitch.mosaic import Canvas, render
from crackwatch.survey.pictures import STATE_COLOURS

GAP_COLOUR, EXCLUDED_COLOUR = "#d9c400", "#666666"
_TALLEST, _LEFT, _BELOW, _ABOVE = 185.0, 11.0, 6.0, 2.0
_LONGEST_ASPECT, _LABELS_A_SHEET, _MOST_SHEETS = 3.2, 45, 80
_LEAST_SPAN = 2000  # of a face's units across a sheet: enlarging a small face more only fills pages
_PICTURE_PX_A_MM, _FACE_PIXELS = 5, 12e6
_LINE_MM = {None: 0.35, 1: 0.3, 2: 0.45, 3: 0.7, 4: 1.0}  # so that a grey print tells them apart too


class _Face:
    """What is to be drawn of one, in its own units. A round pier is cut open, with each finding on it once."""

    def __init__(self, element: Element, segment: dict[str, Any], entries: list[Entry]) -> None:
        survey, self.name = element.survey, element.face_name(segment)
        self.id = segment["id"]
        self.mm_per_px, patches = survey.scales[self.id], survey.map.members(self.id)
        canvas, shape = Canvas.round(patches, _FACE_PIXELS), survey.map.faces[self.id].shape
        self._picture_from_surface = canvas.mosaic_from_surface
        picture = render(patches, survey.map.links_of(patches), canvas, survey.store.picture, background=255)
        self._picture = cv2.convertScaleAbs(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), alpha=0.55, beta=115)
        box = project(np.linalg.inv(canvas.mosaic_from_surface), np.array([(0, 0), canvas.size]))
        box[1, 0] = min(box[1, 0], box[0, 0] + (shape.girth or np.inf))

        def once(lines: list[list[list[float]]]) -> list[Points]:
            offset = bounds(np.vstack(lines)).reshape(2, 2).mean(axis=0) - box.mean(axis=0)
            return [np.add(line, shape.shortest(offset) - offset) for line in lines]

        self.findings = [(entry, once(lines_on(entry.finding, self.id))) for entry in entries]
        self.boxes = np.reshape([bounds(np.vstack(lines)) for _, lines in self.findings], (-1, 4))
        self.gaps = [once([gap])[0] for gap in segment["coverage"]["gaps"]]
        self.excluded = [once([each.outline])[0] for each in survey.corrected.exclusions if each.segment == self.id]
        self.box = bounds(np.vstack([box, self.boxes.reshape(-1, 2)]))

    def draw(self, drawing: Drawing, paper_from_face: Homography, box: Array, *, thin: bool = False) -> None:
        (left, top), (right, bottom) = project(self._picture_from_surface, box.reshape(2, 2)).clip(0).astype(int)
        if (part := self._picture[top : bottom + 1, left : right + 1]).size:
            paper_from_part = (
                paper_from_face @ np.linalg.inv(self._picture_from_surface) @ similarity(shift=(left, top))
            )
            size = np.maximum(
                np.multiply(part.shape[::-1], min(_PICTURE_PX_A_MM * np.hypot(*paper_from_part[0, :2]), 1)), 1
            ).astype(int)
            small: Image = cv2.resize(part, size.tolist(), interpolation=cv2.INTER_AREA)
            drawing.picture(small, paper_from_part @ np.diag([*(part.shape[::-1] / size), 1]))
        for rings, colour in ((self.gaps, GAP_COLOUR), (self.excluded, EXCLUDED_COLOUR)):
            for ring in rings:
                drawing.lines([project(paper_from_face, ring)], colour, 0.3, filled=True, dashed=True)
        for index in np.flatnonzero(touching(Plane(), self.boxes, box)):
            entry, lines = self.findings[index]
            state = entry.finding.condition_state
            width = _LINE_MM[state] * (0.6 if thin or not entry.is_crack else 1)
            drawing.lines(
                [project(paper_from_face, line) for line in lines],
                STATE_COLOURS[state],
                width,
                filled=not entry.is_crack,
            )

    def cut_up(self) -> list[Array]:
        """Into the fewest boxes that suit a page, and leave room for the labels."""
        extent, middles = self.box[2:] - self.box[:2], self.boxes.reshape(-1, 2, 2).mean(axis=1)
        grid = np.maximum(
            np.ceil(extent / np.maximum(extent[::-1] * (_LONGEST_ASPECT, 2.2), 2 * _LEAST_SPAN)), 1
        ).astype(int)
        while grid.prod() < _MOST_SHEETS and len(middles):
            crowds = np.histogramdd(middles, grid.tolist(), [(self.box[axis], self.box[axis + 2]) for axis in (0, 1)])[
                0
            ]
            if crowds.max() <= _LABELS_A_SHEET:
                break
            grid[int(np.argmax(extent / grid / (1.6, 1)))] += 1
        corners = (self.box[:2] + extent / grid * (column, row) for row in range(grid[1]) for column in range(grid[0]))
        return [np.concatenate([corner, corner + extent / grid]) for corner in corners]

    def distance(self, units_along: float, units: Units) -> tuple[float, str]:
        return units.of(units_along * self.mm_per_px / 1000, "m") if self.mm_per_px else (units_along, "px")


@dataclass(frozen=True)
class _Sheet:
    number: int
    face: _Face
    box: Array

    @property
    def anchor(self) -> str:
        return f"sheet-{self.number}"


def _framed(box: Array, tallest: float) -> tuple[Drawing, Homography]:
    extent = box[2:] - box[:2]
    zoom = float(min((WIDTH - _LEFT - 3) / max(extent[0], _LEAST_SPAN), tallest / extent[1]))
    paper_from_box = similarity(zoom, shift=(_LEFT, _ABOVE)) @ similarity(shift=-box[:2])
    return Drawing(
        zoom * extent[1] + _ABOVE + _BELOW, project(paper_from_box, box.reshape(2, 2)).ravel()
    ), paper_from_box


def _sheet(sheet: _Sheet, element: Element, units: Units) -> Block:
    face, box = sheet.face, sheet.box
    drawing, paper_from_face = _framed(box, _TALLEST)
    face.draw(drawing, paper_from_face, box)
    per_unit, unit = face.distance(1, units)
    step, (left, _), (_, bottom) = (
        round_step(24 / paper_from_face[0, 0] * per_unit),
        *project(paper_from_face, box.reshape(2, 2)),
    )
    for axis in (0, 1):
        start, end = (box[axis::2] - face.box[axis]) * per_unit
        for distance in np.arange(math.ceil(start / step - 1e-6), end / step) * step:
            at = float(project(paper_from_face, face.box[:2] + distance / per_unit)[axis])
            drawing.rule(*([(left - 1, at), (left, at)] if axis else [(at, bottom), (at, bottom + 1)]))
            drawing.text(
                figure(distance), (left - 1.5, at) if axis else (at, bottom + 3.2), "end" if axis else "middle"
            )
    for (entry, lines), own in zip(face.findings, face.boxes, strict=True):
        middle = lines[0][len(lines[0]) // 2].clip(face.box[:2], face.box[2:] - 1e-3)
        if (home := bool(((middle >= box[:2]) & (middle < box[2:])).all())) and entry.finding.segment == face.id:
            across, down = (figure(round(face.distance(each, units)[0], 2)) for each in middle - face.box[:2])
            entry.sheet, entry.place = (
                (f"Sheet {sheet.number}", sheet.anchor),
                f"{across} {unit} along, {down} {unit} down",
            )
        # A long crack is named on each sheet that shows much of it.
        if home or (touching(Plane(), own, box) and _length_within(lines, box) * paper_from_face[0, 0] > 25):
            longest = max(lines, key=lambda line: _length_within([line], box))
            drawing.label(
                entry.name,
                project(paper_from_face, longest),
                STATE_COLOURS[entry.finding.condition_state],
                entry.target,
            )
    where = distinct([element.name, face.name])
    return drawing.block(
        sheet.anchor, f"Sheet {sheet.number}: {where}. Distances in {unit} from the face's left and top."
    )


def _length_within(lines: list[Points], box: Array) -> float:
    return sum(
        float(
            np.ptp(line.clip(box[:2], box[2:]), axis=0).min() and np.hypot(*np.ptp(line.clip(box[:2], box[2:]), axis=0))
        )
        for line in lines
    )


def _unfolded(element: Element, faces: dict[int, _Face]) -> dict[int, Homography]:
    """Faces that share an edge lie along it. Those that nothing ties together go side by side, in rows."""
    placed, bodies = dict[int, Homography](), []
    for first in (key for key in faces if key not in placed):
        placed[first], body = similarity(faces[first].mm_per_px or 1), [first]
        for face in body:
            for other in (key for key in element.survey.map.neighbours(face) if key in faces and key not in placed):
                near = faces[other].box.reshape(2, 2).mean(axis=0)
                placed[other] = placed[face] @ folds(element.survey.map, other)[face].other_from_one(near)
                body.append(other)
        bodies.append(
            (body, bounds(np.vstack([project(placed[key], outlines.of_box(faces[key].box)) for key in body])))
        )
    sizes = np.array([box[2:] - box[:2] for _, box in bodies]) * 1.05
    row_width, corner, row_height = max(sizes[:, 0].max(), 1.5 * sizes.prod(axis=1).sum() ** 0.5), np.zeros(2), 0.0
    for (body, box), size in zip(bodies, sizes, strict=True):
        if corner[0] + size[0] > row_width + 1e-6:
            corner, row_height = np.array([0, corner[1] + row_height]), 0.0
        placed |= {key: similarity(shift=corner - box[:2]) @ placed[key] for key in body}
        corner, row_height = corner + np.array([size[0], 0]), max(row_height, size[1])
    return placed


def _overview(element: Element, faces: dict[int, _Face], sheets: list[_Sheet]) -> Block:
    placed = _unfolded(element, faces)
    box = bounds(np.vstack([project(placed[key], outlines.of_box(face.box)) for key, face in faces.items()]))
    drawing, paper_from_flat = _framed(box, 110)
    for key, face in faces.items():
        face.draw(drawing, paper_from_flat @ placed[key], face.box, thin=True)
    frames = [project(paper_from_flat @ placed[sheet.face.id], outlines.of_box(sheet.box)) for sheet in sheets]
    for frame in frames:
        drawing.lines([np.vstack([frame, frame[:1]])], "#111418", 0.2)
    for sheet, frame in zip(sheets, frames, strict=True):
        drawing.label(f"S{sheet.number}", frame[2:] * 0.6 + frame[2:].mean(axis=0) * 0.4, "#111418", sheet.anchor)
    return drawing.block(f"overview-{sheets[0].number}", f"Overview of {element.name}, unfolded. S marks each sheet.")


def maps(element: Element, entries: list[Entry], numbers: Iterator[int], units: Units) -> Iterator[Block]:
    """Also tells each entry its sheet and place. `entries` are all of its survey's."""
    faces = {
        segment["id"]: _Face(element, segment, [each for each in entries if segment["id"] in each.finding.segments])
        for segment in element.segments
    }
    sheets = [_Sheet(next(numbers), face, box) for face in faces.values() for box in face.cut_up()]
    if len(sheets) > 1:
        yield _overview(element, faces, sheets)
    yield from (_sheet(sheet, element, units) for sheet in sheets)
