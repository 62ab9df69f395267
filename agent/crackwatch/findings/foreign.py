"""Tells which traced lines lie on steel, plants or ground, and so are no cracks."""

import numpy as np

from crackwatch.arrays import Array, Mask
from crackwatch.model.cells import grown, marked
from crackwatch.model.patch import Patch

_MOSTLY = 0.5


def foreign_samples(patch: Patch, samples: Array) -> Mask:
    """A line is judged whole: a creeper's stem is no crack where it is bare, and a crack is one beside a bearing."""
    if patch.structure.all() or not len(samples):
        return np.zeros(len(samples), bool)
    size, path = patch.keyframe.size, samples["path"]
    off = marked(~patch.structure, size, samples["xy"])
    share_off = np.bincount(path, off) / np.maximum(np.bincount(path), 1)
    well_off = marked(~grown(patch.structure, 2), size, samples["xy"])
    return np.asarray((share_off[path] > _MOSTLY) | well_off)
