"""What each cell of a frame shows, and whether it can be read. Findings, coverage and alerts follow from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from crackwatch.arrays import Grey, Mask

MATERIAL = "material/"  # begins the name of each class of the area model that is no defect
STEEL, SURROUNDINGS = f"{MATERIAL}steel", f"{MATERIAL}surroundings"

Condition = Literal["legible", "blurred", "dark", "glare", "damaged", "shaken"]
CONDITIONS: tuple[Condition, ...] = get_args(Condition)  # their places are stored, so a new one goes last


@dataclass(frozen=True, eq=False)
class Judgement:
    structure: Mask  # concrete, render or masonry, or else nobody can tell
    conditions: Grey  # each cell's place in CONDITIONS

    @classmethod
    def uniform(cls, shape: tuple[int, int], condition: Condition = "legible") -> "Judgement":
        """All is structure, in one condition."""
        return cls(np.ones(shape, bool), np.full(shape, CONDITIONS.index(condition), np.uint8))

    def cells(self, condition: Condition) -> Mask:
        return np.asarray(self.conditions == CONDITIONS.index(condition))

    @cached_property
    def legible(self) -> Mask:
        return self.cells("legible")

    def chief_flaw(self, among: Mask) -> Condition:
        """The commonest reason why these cells cannot be read."""
        counts = np.bincount(self.conditions[among & ~self.legible], minlength=1)
        return CONDITIONS[int(counts.argmax())]
