"""Finds, among many photos, the few that may show the same concrete, without matching features with each.

A descriptor becomes 128 bits: which side of as many fixed planes it lies on. Two views of one corner share most bits,
so often a whole 16-bit word, and a word can be looked up.
"""

import numpy as np

from crackwatch.arrays import Array
from crackwatch.stitch.features import Features, unit

_PLANES = np.linalg.qr(np.random.default_rng(0).normal(size=(128, 128)))[0].astype(np.float32)
_WORDS, _VALUES = 8, 1 << 16
_MOST_UNLIKE_BITS = 18
_BITS_SET = np.unpackbits(np.arange(_VALUES, dtype=np.uint16).view(np.uint8)).reshape(-1, 16).sum(1, dtype=np.uint8)


def signatures(features: Features) -> Array:
    """A row of words for each feature."""
    vectors = unit(features.descriptors)
    return np.packbits((vectors - vectors.sum(axis=0) / max(len(vectors), 1)) @ _PLANES > 0, axis=1).view(np.uint16)


class SignatureIndex:
    def __init__(self, own: Array) -> None:
        self._own, self._rows = own, np.full((_WORDS, _VALUES), -1, np.int32)
        self._rows[np.arange(_WORDS), own] = np.arange(len(own))[:, None]

    def shared(self, others: Array) -> int:
        """How many of its features have their like among the others."""
        found = self._rows[np.arange(_WORDS), others]
        theirs, word = np.nonzero(found >= 0)
        own = found[theirs, word]
        return len(np.unique(own[_BITS_SET[others[theirs] ^ self._own[own]].sum(axis=1) <= _MOST_UNLIKE_BITS]))
