"""Outlines spalling and other area defects on a small copy of a picture."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np

from crackwatch.arrays import Array, Grey, Image, Mask
from crackwatch.config import Backend
from crackwatch.errors import CrackwatchError
from crackwatch.infer.networks import Network, as_bytes
from crackwatch.model import outlines
from crackwatch.model.findings import REBAR, SPALLING, Sighting

_PIXELS, _SIDE_STEP_PX = 62_000, 32
_LEAST_PX = {REBAR: 12}  # of the small copy
_USUAL_LEAST_PX = 60
_SURE_PERCENTILE = 70
_REBAR_STRICTNESS = 0.3  # the spall round it has already passed


class AreaFinder(Network):
    role, task = "area model", "areas"

    def __init__(
        self, name_or_path: str, backend: Backend = "cpu", before_build: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__(name_or_path, backend, before_build)
        self.kinds: list[str] = list(self._stated("names", {}).values())
        self._threshold: float = self._stated("threshold", 0.5)
        self._min_confidence: float = self._stated("min_confidence", 0.5)

    def __call__(self, image: Image) -> list[Sighting]:
        probabilities = dict(zip(self.kinds, self._probabilities(image), strict=True))
        pieces = {kind: list(self._sure_pieces(kind, layer)) for kind, layer in probabilities.items()}
        if REBAR in pieces and SPALLING in pieces:
            # A bar shows only where concrete has come off it, and the bars of one spall are one finding.
            bars = np.any([np.zeros_like(probabilities[REBAR], bool), *pieces[REBAR]], axis=0)
            pieces[REBAR] = [own for spall in pieces[SPALLING] if (own := bars & spall).sum() >= _LEAST_PX[REBAR]]
        return [
            Sighting(
                kind,
                (outlines.traced(piece) + 0.5) * np.divide(image.shape[1::-1], piece.shape[::-1]) - 0.5,
                round(_confidence(probabilities[kind][piece]), 3),
            )
            for kind, own in pieces.items()
            for piece in own
        ]

    def _probabilities(self, image: Image) -> list[Grey]:
        """For each kind, at the small copy's size."""
        side, size = self.engine.input.side_px, np.array(image.shape[1::-1])
        zoom = min(side / size.max(), (_PIXELS / size.prod()) ** 0.5)
        width, height = (np.maximum((size * zoom / _SIDE_STEP_PX).round(), 1) * _SIDE_STEP_PX).astype(int).tolist()
        while image.shape[1] >= 2 * width and len(image) >= 2 * height:  # halving is OpenCV's fast case
            image = cv2.resize(image, (image.shape[1] // 2, len(image) // 2), interpolation=cv2.INTER_AREA)
        small = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
        if not self.any_size:
            small = cv2.copyMakeBorder(small, 0, side - height, 0, side - width, cv2.BORDER_REFLECT)
        ((_, (output, *_)),) = self._outputs([small])
        if output.ndim != 3 or len(output) != len(self.kinds):
            raise CrackwatchError(f"{self.path.name} gives {output.shape}, not a picture for each of its classes")
        return [cv2.resize(as_bytes(layer), small.shape[1::-1])[:height, :width] for layer in output]

    def _sure_pieces(self, kind: str, probability: Grey) -> Iterator[Mask]:
        """An area is judged as a whole: its doubtful rim counts if its middle is sure."""
        _, labels, stats, _ = cv2.connectedComponentsWithStats((probability > 255 * self._threshold).view(np.uint8))
        for label in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] >= _LEAST_PX.get(kind, _USUAL_LEAST_PX)) + 1:
            least = self._threshold + (self._min_confidence - self._threshold) * (
                _REBAR_STRICTNESS if kind == REBAR else 1
            )
            if _confidence(probability[piece := labels == label]) >= least:
                yield piece


def _confidence(probabilities: Array) -> float:
    return float(np.percentile(probabilities, _SURE_PERCENTILE)) / 255
