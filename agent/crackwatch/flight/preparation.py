"""The work on a keyframe that needs no map, and so can run while the one before is inspected."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from crackwatch.arrays import Grey, Image, Mask
from crackwatch.capture.lens import Lens
from crackwatch.stitch.creases import by_matches
from crackwatch.stitch.features import Features, find_features
from crackwatch.stitch.legibility import Detail, cell_conditions
from crackwatch.stitch.partition import FlowPair, Partition, undivided
from crackwatch.stitch.planes import Matches
from crackwatch.stitch.registration import matched
from crackwatch.stitch.texture import shrunk
from crackwatch.stitch.view import View
from crackwatch.survey.pictures import jpeg

_WELL_MATCHED = 0.6


@dataclass(frozen=True)
class PreparedView:
    view: View
    image: Image  # without the lens's distortion
    grey: Grey
    conditions: Grey  # of its cells
    partition: Partition
    features: Features
    jpeg: bytes


class Preparer:
    """Takes a source's views in order. A photo is held back until the next has come, to be compared with both."""

    def __init__(self, lens: Lens) -> None:
        self._lens = lens
        self._rig: Mask | None = None
        self._held: PreparedView | None = None

    def take(self, view: View | None) -> PreparedView | None:
        """None says that no more photos of this subject will come."""
        if view and view.track:
            return self._prepared(view)
        held, new = self._held, self._prepared(view) if view else None
        if held and new:
            in_held, in_new = matched(held.features, new.features, np.arange(len(new.features.points)))
            points = held.features.points[in_held].astype(float), new.features.points[in_new].astype(float)
            new = _divided(new, Matches(*points[::-1]), held)
            held = _divided(held, Matches(*points), new)
            new = _divided(new, Matches(*points[::-1]), held) if held.partition.edges else new
        self._held = new
        return held

    def _prepared(self, view: View) -> PreparedView:
        image, original = self._lens.picture(view.frame)
        small = shrunk(image)
        pair = None if view.shaken else self._best_pair(view, small)  # a wobble would pass for parallax
        if pair and not self._lens.known and not view.strip and (barrel := pair.barrel()) is not None:
            self._lens.learn(barrel)
            if barrel:
                return self._prepared(view)
        if pair and (partition := pair.partition(self._lens.focal_px(view.frame), view.strip)):
            self._rig = partition.rig
        else:
            partition = undivided(cv2.cvtColor(small, cv2.COLOR_BGR2GRAY), view.frame.size, self._rig)
        grey = view.frame.grey if original else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        features = find_features(grey, partition.cells, thorough=not view.track)
        conditions = cell_conditions(grey, self._blurred(view, small))
        return PreparedView(view, image, grey, conditions, partition, features, original or jpeg(image))

    def _blurred(self, view: View, small: Image) -> Mask:
        """It is judged before the lens's distortion is taken out, since that softens the picture by itself."""
        cells = Detail(view.frame.grey).blurred() if view.blurred is None else view.blurred
        picture = cv2.resize(cells.view(np.uint8), small.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        picture = self._lens.straightened(picture)
        return np.asarray(cv2.resize(picture, cells.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0)

    def _best_pair(self, view: View, small: Image) -> FlowPair | None:
        pairs = []
        for partner in view.partners:
            pairs.append(
                FlowPair(small, replace(partner, thumbnail=self._lens.straightened(partner.thumbnail)), view.frame.size)
            )
            if pairs[-1].matched_share > _WELL_MATCHED:
                break
        return max(pairs, key=lambda pair: pair.matched_share, default=None)


def _divided(photo: PreparedView, matches: Matches, other: PreparedView) -> PreparedView:
    found = by_matches(
        matches, photo.features.thumbnail, photo.partition.cells, photo.view.frame.size, other.partition.edges.values()
    )
    return replace(photo, partition=found) if found and len(found.regions) > len(photo.partition.regions) else photo
