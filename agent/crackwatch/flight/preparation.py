"""The work on a keyframe that needs no map, and so can run while the one before is inspected."""

from dataclasses import dataclass, replace

import cv2

from crackwatch.arrays import Grey, Image, Mask
from crackwatch.capture.lens import Lens
from crackwatch.stitch.features import Features, find_features
from crackwatch.stitch.partition import FlowPair, Partition, undivided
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
        small, focal_px = shrunk(image), self._lens.focal_px(view.frame)
        for partner in view.partners:
            pair = FlowPair(
                small, replace(partner, thumbnail=self._lens.straightened(partner.thumbnail)), view.frame.size
            )
            if not self._lens.known and not view.strip and (barrel := pair.barrel()) is not None:
                self._lens.learn(barrel)
                if barrel:
                    return self(view)
            if partition := pair.partition(focal_px, curved=view.strip is not None):
                self._rig = partition.rig
                break
        else:
            partition = undivided(cv2.cvtColor(small, cv2.COLOR_BGR2GRAY), view.frame.size, self._rig)
        grey = view.frame.grey if original else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        features = find_features(grey, partition.cells, thorough=view.frame.name is not None)
        return PreparedView(view, image, grey, partition, features, original or jpeg(image))
