"""The work on a keyframe that needs no map, and so can run while the one before is inspected."""

from dataclasses import dataclass

import cv2

from crackwatch.arrays import Grey, Image
from crackwatch.capture.lens import Lens
from crackwatch.stitch.features import Features, find_features
from crackwatch.stitch.selection import View
from crackwatch.survey.pictures import jpeg


@dataclass(frozen=True)
class PreparedView:
    view: View
    image: Image  # without the lens's distortion
    grey: Grey
    features: Features
    jpeg: bytes


def prepare(view: View, lens: Lens, *, photo: bool) -> PreparedView:
    image, original = lens.picture(view.frame)
    grey = view.frame.grey if original else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    return PreparedView(view, image, grey, find_features(grey, thorough=photo), original or jpeg(image))
