import cv2
import numpy as np
import pytest
from support import crack, survey_of

from crackwatch import CrackwatchError, measure_width
from crackwatch.model.geometry import resampled
from crackwatch.simulate.flight import Camera, poses, views, write_video
from crackwatch.simulate.strokes import stroke
from crackwatch.simulate.wall import generate_wall


def photographed(true):
    return cv2.GaussianBlur(generate_wall((700, 600), 5, [true]).image, (0, 0), 0.7)


@pytest.mark.parametrize("width", [0.5, 1.8, 3, 7, 30])
def test_a_line_near_the_crack_gives_its_width(width):
    found = measure_width(photographed(true := crack((350, 80), 85, 440, width)), true.path + np.array([3, 0]))
    assert found.estimate_px == pytest.approx(width, abs=0.4, rel=0.03)
    assert (
        (found.is_upper_bound, found.width_px > width) == (True, True)
        if width < 1
        else found.width_px == found.estimate_px
    )


@pytest.mark.parametrize("tone", [0.75, 1.25], ids=["stain", "pale halo"])
def test_what_lies_along_a_crack_is_not_part_of_its_width(tone):
    image = photographed(true := crack((350, 80), 85, 440, 3))
    along = cv2.GaussianBlur(stroke((600, 700), true.path, 26), (0, 0), 2)[..., None]
    changed = (image * (1 + (tone - 1) * along)).clip(0, 255).astype(np.uint8)
    assert measure_width(changed, true.path).estimate_px == pytest.approx(3, abs=0.4)


@pytest.mark.parametrize("smear_px", [5, 9, 13])
def test_blur_never_widens_a_crack(smear_px):
    image = photographed(true := crack((350, 80), 88, 440, 2.2))
    sharp, smeared = (measure_width(each, true.path) for each in (image, cv2.blur(image, (smear_px, 1))))
    assert smeared.estimate_px == pytest.approx(sharp.estimate_px, abs=0.4)


def test_widths_hold_through_a_gust(tmp_path):
    wall, camera = generate_wall((2400, 800), 6, [crack((1200, 250), 85, 300, 2.2)]), Camera(size=(960, 540))
    pictures = views(wall.image, poses(resampled(np.array([(520.0, 400), (1880, 400)]), 25), camera, 1), camera, 1)
    write_video(
        tmp_path / "gust.mp4",
        (cv2.blur(each, (7, 1)) if 5 < index < 48 else each for index, each in enumerate(pictures)),
    )
    (found,) = survey_of(tmp_path / "gust.mp4", tmp_path / "out", mm_per_px=0.4)["cracks"]
    assert (found["graded_width_px"], found["condition_state"]) == (pytest.approx(2.2, abs=0.5), 2)


def test_no_dark_line_and_bad_input():
    blank = np.full((200, 200, 3), 150, np.uint8)
    assert np.isnan(measure_width(blank, [(20, 20), (150, 90)]).estimate_px)
    for image, path in (
        (blank, [(5, 5)]),
        (blank, [(5, 5), (900, 5)]),
        (blank, [1, 2]),
        (blank[..., 0], [(5, 5), (9, 9)]),
    ):
        with pytest.raises(CrackwatchError, match="expected a"):
            measure_width(image, path)
