import itertools

import cv2

from crackwatch.simulate.flight import Camera
from crackwatch.simulate.pier import pier_views
from crackwatch.simulate.wall import generate_wall
from crackwatch.stitch.tracking import Tracker


def test_a_stout_pier_is_round_though_the_cameras_turn_explains_half_its_lag():
    tracker, camera = Tracker(), Camera((960, 540))
    for view in itertools.islice(pier_views(generate_wall((5000, 600), 1, 0).image, camera, 1, 15, 1), 25):
        tracker.step(cv2.resize(view[:, :, 1], (480, 270), interpolation=cv2.INTER_AREA), camera.size)
    assert tracker.curvature.strip
