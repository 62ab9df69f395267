"""Frames that are left undecoded while the camera is slow."""

from dataclasses import replace

import numpy as np
import pytest

from crackwatch.capture.video import VideoFile
from crackwatch.stitch.selection import KeyframeSelector
from crackwatch.stitch.sharpness import Clarity


def test_the_other_frames_keep_their_numbers_and_pictures(flight):
    whole = [frame.grey[::32].copy() for frame in VideoFile(flight.video).frames(None, lambda: False)]
    source, kept = VideoFile(flight.video), []
    for frame in source.frames(None, lambda: False):
        source.spare = 3 * (frame.index % 40 < 30)
        assert np.array_equal(frame.grey[::32], whole[frame.index])
        kept.append(frame.spared)
    assert len(kept) < 0.9 * len(whole) and len(kept) + sum(kept) == len(whole)


@pytest.mark.parametrize(("sharpness", "spared"), [([0.4, 0.38], 3), ([0.4, 0.2], 0)])
def test_none_is_spared_while_some_are_much_sharper_than_others(flight, sharpness, spared):
    selector, frame = KeyframeSelector(live=False), next(VideoFile(flight.video).frames(None, lambda: False))
    for index in range(20):
        list(selector.step(replace(frame, index=index), Clarity(sharpness[index % 2], 128)))
    assert selector.spare_frames == spared
