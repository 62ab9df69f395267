"""Runs the area model on a small copy of a picture, and outlines spalling and other area defects."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np

from crackwatch.arrays import Array, Grey, Image, Mask
from crackwatch.config import Backend
from crackwatch.errors import CrackwatchError
from crackwatch.infer.networks import Network, as_bytes
from crackwatch.model import outlines
from crackwatch.model.findings import REBAR, SPALLING, Sighting
from crackwatch.model.geometry import Size
from crackwatch.model.judgement import MATERIAL

_PIXELS, _SIDE_STEP_PX = 62_000, 32
_LEAST_PX = {REBAR: 12}  # of the small copy
_USUAL_LEAST_PX = 60
_SURE_PERCENTILE = 70
_SLENDER = 7  # length over width
_REBAR_STRICTNESS = 0.3  # the spall round it has already passed


class AreaFinder(Network):
    role, task = "area model", "areas"

    def __init__(
        self, name_or_path: str, backend: Backend = "cpu", before_build: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__(name_or_path, backend, before_build)
        self.classes: list[str] = list(self._stated("names", {}).values())
        self.kinds = [name for name in self.classes if not name.startswith(MATERIAL)]  # of defect
        self._threshold: float = self._stated("threshold", 0.5)
        self._min_confidence: float = self._stated("min_confidence", 0.5)

    def sightings(self, probabilities: dict[str, Grey], size: Size) -> list[Sighting]:
        """From the `layers` of a picture of that size."""
        pieces = {kind: list(self._sure_pieces(kind, probabilities[kind])) for kind in self.kinds}
        if REBAR in pieces and SPALLING in pieces:
            # A bar shows only where concrete has come off it, and the bars of one spall are one finding.
            bars = np.any([np.zeros_like(probabilities[REBAR], bool), *pieces[REBAR]], axis=0)
            pieces[REBAR] = [own for spall in pieces[SPALLING] if (own := bars & spall).sum() >= _LEAST_PX[REBAR]]
        if SPALLING in pieces:
            # A gaping crack looks like a long, thin spall, and would be hidden by it. A bar settles the doubt.
            bars = np.any([np.zeros_like(probabilities[SPALLING], bool), *pieces.get(REBAR, ())], axis=0)
            pieces[SPALLING] = [each for each in pieces[SPALLING] if (each & bars).any() or not _is_slender(each)]
        return [
            Sighting(
                kind,
                (outlines.traced(piece) + 0.5) * np.divide(size, piece.shape[::-1]) - 0.5,
                round(_confidence(probabilities[kind][piece]), 3),
            )
            for kind, own in pieces.items()
            for piece in own
        ]

    def layers(self, image: Image) -> dict[str, Grey]:
        """The probabilities of each class, at the small copy's size."""
        side, size = self.engine.input.side_px, np.array(image.shape[1::-1])
        zoom = min(side / size.max(), (_PIXELS / size.prod()) ** 0.5)
        width, height = (np.maximum((size * zoom / _SIDE_STEP_PX).round(), 1) * _SIDE_STEP_PX).astype(int).tolist()
        while image.shape[1] >= 2 * width and len(image) >= 2 * height:  # halving is OpenCV's fast case
            image = cv2.resize(image, (image.shape[1] // 2, len(image) // 2), interpolation=cv2.INTER_AREA)
        small = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
        if not self.any_size:
            small = cv2.copyMakeBorder(small, 0, side - height, 0, side - width, cv2.BORDER_REFLECT)
        ((_, (output, *_)),) = self._outputs([small])
        if output.ndim != 3 or len(output) != len(self.classes):
            raise CrackwatchError(f"{self.path.name} gives {output.shape}, not a picture for each of its classes")
        return {
            name: cv2.resize(as_bytes(layer), small.shape[1::-1])[:height, :width]
            for name, layer in zip(self.classes, output, strict=True)
        }

    def _sure_pieces(self, kind: str, probability: Grey) -> Iterator[Mask]:
        """An area is judged as a whole: its doubtful rim counts if its middle is sure."""
        _, labels, stats, _ = cv2.connectedComponentsWithStats((probability > 255 * self._threshold).view(np.uint8))
        for label in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] >= _LEAST_PX.get(kind, _USUAL_LEAST_PX)) + 1:
            least = self._threshold + (self._min_confidence - self._threshold) * (
                _REBAR_STRICTNESS if kind == REBAR else 1
            )
            if _confidence(probability[piece := labels == label]) >= least:
                yield piece


def _is_slender(piece: Mask) -> bool:
    length_px = outlines.greatest_span(outlines.traced(piece))
    mean_width_px = np.count_nonzero(piece) / length_px
    return bool(length_px > _SLENDER * mean_width_px)


def _confidence(probabilities: Array) -> float:
    return float(np.percentile(probabilities, _SURE_PERCENTILE)) / 255
