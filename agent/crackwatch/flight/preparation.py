"""The work on a keyframe that needs no map, and so can run while the one before is inspected."""

from dataclasses import dataclass, replace

import cv2

from crackwatch.arrays import Grey, Image, Mask
from crackwatch.capture.lens import Lens
from crackwatch.stitch.features import Features, find_features
from crackwatch.stitch.partition import Partition, by_flow, undivided
from crackwatch.stitch.texture import shrunk
from crackwatch.stitch.view import View
from crackwatch.survey.pictures import jpeg


@dataclass(frozen=True)
class PreparedView:
    view: View
    image: Image  # without the lens's distortion
    grey: Grey
    partition: Partition
    features: Features
    jpeg: bytes


class Preparer:
    """Takes a source's views in order."""

    def __init__(self, lens: Lens) -> None:
        self._lens = lens
        self._rig: Mask | None = None

    def __call__(self, view: View) -> PreparedView:
        image, original = self._lens.picture(view.frame)
        grey = view.frame.grey if original else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        partition = self._partition(view, shrunk(image))
        features = find_features(grey, partition.cells, thorough=view.frame.name is not None)
        return PreparedView(view, image, grey, partition, features, original or jpeg(image))

    def _partition(self, view: View, small: Image) -> Partition:
        size = view.frame.size
        if view.partner:
            partner = replace(view.partner, thumbnail=self._lens.straightened(view.partner.thumbnail))
            if found := by_flow(small, partner, size, self._lens.focal_px(view.frame), curved=view.strip is not None):
                self._rig = found.rig
                return found
        return undivided(cv2.cvtColor(small, cv2.COLOR_BGR2GRAY), size, self._rig)
