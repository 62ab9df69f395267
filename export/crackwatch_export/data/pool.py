"""Hard-example mining: the samples that a network got most wrong come back, mirrored."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from crackwatch_export.data.photos import LabelledPhoto

_CAPACITY = 1024
_FADING = 0.5  # each repeat halves a sample's claim, so that a wrong label cannot dominate


class MiningPool:
    def __init__(self, make: Callable[[], LabelledPhoto], fresh_share: float, seed: int, *, upright: bool) -> None:
        """`upright` samples are mirrored only from left to right."""
        self._make, self._fresh_share, self._upright = make, fresh_share, upright
        self._rng = np.random.default_rng(seed)
        self._samples: dict[int, LabelledPhoto] = {}
        self._losses = np.zeros(_CAPACITY)
        self._uses = np.zeros(_CAPACITY)
        self._made = 0
        self._drawn: list[int] = []

    def batch(self, count: int) -> list[LabelledPhoto]:
        claim = self._losses * _FADING**self._uses
        repeats = int(count * (1 - self._fresh_share)) if np.count_nonzero(claim) > 4 * count else 0
        self._drawn = (
            self._rng.choice(_CAPACITY, repeats, replace=False, p=claim / claim.sum()).tolist() if repeats else []
        )
        for _ in range(count - repeats):
            slot = self._made % _CAPACITY
            self._samples[slot], self._uses[slot] = self._make(), 0
            self._drawn.append(slot)
            self._made += 1
        return [self._mirrored(self._samples[slot]) for slot in self._drawn]

    def report(self, losses: Sequence[float]) -> None:
        """Takes the loss of each sample of the last batch."""
        self._losses[self._drawn] = np.maximum(losses, 1e-6)
        self._uses[self._drawn] += 1

    def _mirrored(self, sample: LabelledPhoto) -> LabelledPhoto:
        layers = sample.layers()
        if not self._upright and self._rng.random() < 0.5:
            layers = [cv2.transpose(layer) for layer in layers]
        if (axis := int(self._rng.integers(1 if self._upright else -1, 3))) < 2:
            layers = [cv2.flip(layer, axis) for layer in layers]
        return LabelledPhoto(*layers)
