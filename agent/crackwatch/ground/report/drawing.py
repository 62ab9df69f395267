"""A vector drawing as wide as a page, in millimetres of paper, with labels on leader lines."""

import base64
import math
from collections.abc import Iterable, Sequence
from html import escape

import cv2
import numpy as np

from crackwatch.arrays import Array, Homography, Image, Points
from crackwatch.ground.report.blocks import Block
from crackwatch.model.geometry import resampled, simplified
from crackwatch.survey.pictures import jpeg

WIDTH = 174.0
_TEXT, _LETTER, _LABEL_HEIGHT = 3.1, 1.95, 4.2
_CELLS = 2  # to a millimetre, of the grid of what is taken
_TURNS = np.exp(1j * np.radians([-45, 135, -135, 45, -90, 90, 0, 180]))


def _data(lines: Iterable[Points]) -> str:
    points = (np.array(simplified(10 * line, 0.7)) / 10 for line in lines)
    return "".join("M" + " ".join(f"{x:.2f} {y:.2f}" for x, y in own) for own in points)


def round_step(most: float) -> float:
    power = 10.0 ** math.floor(math.log10(most))
    return max(digit * power for digit in (1, 2, 5) if digit * power <= most)


class Drawing:
    def __init__(self, height: float, window: Array) -> None:
        """Lines are cut off at `window`, a box on the paper."""
        self._height, self._window = height, window
        self._within, self._above, self._links = list[str](), list[str](), list[Block]()
        self._taken = np.zeros((math.ceil(height * _CELLS), math.ceil(WIDTH * _CELLS)), np.uint8)

    def picture(self, image: Image, paper_from_image: Homography) -> None:
        matrix = " ".join(f"{value:.5g}" for value in paper_from_image[:2].T.ravel())
        self._within.append(
            f'<image width="{image.shape[1]}" height="{len(image)}" transform="matrix({matrix})" '
            f'href="data:image/jpeg;base64,{base64.b64encode(jpeg(image, 55)).decode()}"/>'
        )

    def lines(
        self, lines: Sequence[Points], colour: str, width: float, *, filled: bool = False, dashed: bool = False
    ) -> None:
        fill = f'fill="{colour}" fill-opacity=".3"' if filled else 'fill="none"'
        dashes = ' stroke-dasharray="1.2 .9"' * dashed
        self._within.append(
            f'<path d="{_data(lines)}{"Z" * filled}" {fill} stroke="{colour}" stroke-width="{width}"{dashes}/>'
        )
        cv2.polylines(self._taken, [(line * _CELLS).clip(-1e6, 1e6).astype(np.int32) for line in lines], False, (1,))

    def rule(self, start: Sequence[float], end: Sequence[float], colour: str = "#555b64") -> None:
        self._above.append(f'<path d="{_data([np.array([start, end])])}" stroke="{colour}" stroke-width=".2"/>')

    def text(self, text: str, place: Sequence[float], align: str = "middle") -> None:
        self._above.append(
            f'<text x="{place[0]:.2f}" y="{place[1] + 1.1:.2f}" text-anchor="{align}" fill="#454b54">'
            f"{escape(text)}</text>"
        )

    def label(self, text: str, line: Points, colour: str, link: str) -> None:
        """As near its line as there is room."""
        spots, size = resampled(line, 3), np.array([_LETTER * len(text) + 1.8, _LABEL_HEIGHT])
        shown = ((spots >= self._window[:2]) & (spots <= self._window[2:])).all(axis=1)
        spots = spots[shown] if shown.any() else spots.clip(self._window[:2], self._window[2:])
        spots = spots[np.argsort(np.abs(np.arange(len(spots)) - len(spots) / 2))][:: len(spots) // 4 + 1]
        ways = np.column_stack([_TURNS.real, _TURNS.imag])
        tries = (
            (spot, np.clip(spot + way * (size / 2 + reach) - size / 2, 0.3, (WIDTH - 0.3, self._height - 0.3) - size))
            for reach in (2.5, 5, 9, 15, 24)
            for spot in spots
            for way in ways
        )
        best: tuple[int, Points, Points] | None = None
        for spot, corner in tries:
            if not best or (hidden := int(self._cells(corner, size).sum())) < best[0]:
                best = int(self._cells(corner, size).sum()) if not best else hidden, spot, corner
            if not best[0]:
                break
        assert best
        _, spot, corner = best
        self._cells(corner, size)[:] = 20  # rather over a line than over another label
        cv2.polylines(
            self._taken, [(np.array([spot, spot.clip(corner, corner + size)]) * _CELLS).astype(np.int32)], False, (1,)
        )
        self.rule(spot.tolist(), spot.clip(corner, corner + size).tolist(), colour)
        (left, top), (width, height) = corner.round(2).tolist(), size.round(2).tolist()
        self._links.append({"box": [left, top, width, height], "link": link})
        self._above.append(
            f'<a href="#{link}"><rect x="{left}" y="{top}" width="{width}" height="{height}" rx=".6" '
            f'fill="white" stroke="{colour}" stroke-width=".35"/>'
            f'<text x="{left + width / 2:.2f}" y="{top + 3.2:.2f}" text-anchor="middle">{escape(text)}</text></a>'
        )

    def _cells(self, corner: Points, size: Points) -> Array:
        (left, top), (right, bottom) = (np.array([corner - 0.3, corner + size + 0.8]) * _CELLS).clip(0).astype(int)
        return self._taken[top:bottom, left:right]

    def block(self, anchor: str, caption: str) -> Block:
        left, top, right, bottom = self._window.round(2).tolist()
        frame = f'<rect x="{left}" y="{top}" width="{right - left:.2f}" height="{bottom - top:.2f}"'
        svg = (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {self._height:.2f}" font-size="{_TEXT}" '
            'font-family="Noto Sans, DejaVu Sans, Libertinus Serif, sans-serif" '
            'stroke-linejoin="round" stroke-linecap="round">'
            f'<clipPath id="clip-{anchor}">{frame}/></clipPath>'
            f'<g clip-path="url(#clip-{anchor})">{"".join(self._within)}</g>'
            f'{frame} fill="none" stroke="#8b929c" stroke-width=".2"/>{"".join(self._above)}</svg>'
        )
        return {
            "type": "drawing",
            "svg": svg,
            "anchor": anchor,
            "caption": caption,
            "links": self._links,
            "height": self._height,
        }
