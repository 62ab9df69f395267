"""The first look at a picture: which of its cells show steel or surroundings, and what area defects it has."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from crackwatch.arrays import Grey, Image, Mask
from crackwatch.config import Settings
from crackwatch.errors import CrackwatchError
from crackwatch.infer.areas import AreaFinder
from crackwatch.model.cells import cell_shape, grown, joined_to, larger_than
from crackwatch.model.findings import Sighting
from crackwatch.model.judgement import STEEL, SURROUNDINGS

# Hiding concrete is worse than a false finding. So a place is left out only where the model is fairly sure that it
# is no concrete, and only as part of a piece that it is very sure of.
_LIKELY, _SURE = 0.7, 0.95
_PARTLY = 0.15
_LEAST_SURE_SHARE = 0.002  # of the picture


@dataclass(frozen=True)
class Scene:
    steel: Mask  # cells
    surroundings: Mask
    defects: list[Sighting]


def _materials(layers: dict[str, Grey], shape: tuple[int, int]) -> tuple[Mask, Mask]:
    steel, surroundings = (
        cv2.resize(layers[name], shape[::-1], interpolation=cv2.INTER_AREA) / 255 for name in (STEEL, SURROUNDINGS)
    )
    either = steel + surroundings
    sure = larger_than(either > _SURE, _LEAST_SURE_SHARE * either.size)
    left_out = joined_to(either > _LIKELY, sure)
    # A cell on the edge is part sky and part concrete. It goes, or each face would have a fringe of landscape.
    left_out |= grown(left_out, 1) & (surroundings > _PARTLY)
    return left_out & (steel > surroundings), left_out & (steel <= surroundings)


class SceneReader:
    """By default one network does both jobs. Beside a user's own area model, the shipped one still tells materials."""

    def __init__(self, settings: Settings, before_build: Callable[[], None] = lambda: None) -> None:
        names = {name for name in (settings.areas, settings.materials) if name.lower() != "none"}
        loaded = {name: AreaFinder(name, settings.backend, before_build) for name in sorted(names)}
        self.networks = list(loaded.values())
        self.areas, self.materials = loaded.get(settings.areas), loaded.get(settings.materials)
        if self.materials and not {STEEL, SURROUNDINGS} <= set(self.materials.classes):
            raise CrackwatchError(
                f"{self.materials.path.name} does not know steel and surroundings; give it as --areas instead"
            )

    def __call__(self, image: Image) -> Scene:
        layers = {network: network.layers(image) for network in self.networks}
        size = image.shape[1], image.shape[0]
        nothing = np.zeros(cell_shape(size), bool)
        steel, surroundings = (
            _materials(layers[self.materials], cell_shape(size)) if self.materials else (nothing, nothing)
        )
        return Scene(steel, surroundings, self.areas.sightings(layers[self.areas], size) if self.areas else [])
