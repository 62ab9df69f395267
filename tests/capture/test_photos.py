import json

import cv2
import numpy as np
import PIL.Image
import pytest
from PIL import ExifTags
from support import command, crack, survey_of

from crackwatch import CrackFinder, CrackwatchError, segment
from crackwatch.capture.photos import find_photos
from crackwatch.simulate import scoring
from crackwatch.simulate.wall import generate_wall


@pytest.fixture(scope="module")
def wall():
    return generate_wall((900, 620), 31, [crack((150, 250), 12, 600)])


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    return folder


def save(path, image, taken=None, orientation=1):
    exif = PIL.Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    if taken:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
    PIL.Image.fromarray(image[:, :, ::-1]).save(path, exif=exif, quality=95)


def test_capture_order_then_natural_order_and_no_strays(wall, photos):
    for name, taken in {
        "DJI_9999.JPG": "2026:01:01 10:00:00",
        "DJI_0001.jpeg": "2026:01:01 10:00:02",
        "p10.png": None,
        "P9.Png": None,
    }.items():
        save(photos / name, wall.image[:8, :8], taken)
    for stray in ("Thumbs.db", "._DJI_0001.JPG", "notes.txt"):
        (photos / stray).write_text("stray")
    (photos / "old.jpg").mkdir()
    assert [photo.path.name for photo in find_photos(photos)] == ["DJI_9999.JPG", "DJI_0001.jpeg", "P9.Png", "p10.png"]


def test_segment_writes_upright_masks_for_any_kind_of_photo(wall, photos, tmp_path):
    grey = cv2.cvtColor(wall.image, cv2.COLOR_BGR2GRAY)
    save(photos / "turned.JPG", np.rot90(wall.image), orientation=6)
    cv2.imwrite(str(photos / "grey.png"), grey)
    cv2.imwrite(str(photos / "deep.tif"), grey.astype(np.uint16) * 257)
    cv2.imwrite(str(photos / "alpha.png"), cv2.cvtColor(wall.image, cv2.COLOR_BGR2BGRA))
    (photos / "cut.jpg").write_bytes((photos / "turned.JPG").read_bytes()[:9000])
    result = command("segment", photos, "--out", tmp_path / "out", "--mm-per-px", 0.5)
    assert result.returncode == 0 and "cut.jpg cannot be read" in result.stderr
    entries = json.loads((tmp_path / "out/cracks.json").read_text())["photos"]
    assert [entry["mask"] for entry in entries] == ["alpha.png", "deep.png", "grey.png", "turned.png"]
    for entry in entries:
        mask = cv2.imread(str(tmp_path / "out" / entry["mask"]), cv2.IMREAD_UNCHANGED)
        assert (mask.shape, set(np.unique(mask))) == ((620, 900), {0, 255})
        assert scoring.centreline_tally(scoring.centreline(mask > 0), wall.cracks[0].path).f1 > 0.95
        assert [(found["orientation"], found["width_mm"]) for found in entry["cracks"]] == [
            ("horizontal", pytest.approx(1.5, abs=0.25))
        ]


def test_a_survey_of_a_rotated_a_corrupt_and_a_blank_photo(wall, photos, tmp_path):
    save(photos / "1.jpg", np.rot90(wall.image), orientation=6)
    (photos / "2.jpg").write_text("not a picture")
    save(photos / "3.png", np.zeros((3, 5, 3), np.uint8))
    survey = survey_of(photos, tmp_path / "out")
    assert [(keyframe["frame"], keyframe["size"]) for keyframe in survey["keyframes"]] == [(0, [900, 620]), (2, [5, 3])]
    assert survey["sources"][0]["problems"] == ["2.jpg cannot be read: it is not a picture"]
    assert (survey["unjoined_photos"], [found["orientation"] for found in survey["cracks"]]) == (
        ["3.png"],
        ["horizontal"],
    )
    assert np.abs(cv2.imread(str(tmp_path / "out/mosaic.jpg")).astype(int) - wall.image).mean() < 4


def test_nothing_is_overwritten(wall, photos, tmp_path):
    save(photos / "a.jpg", wall.image)
    with pytest.raises(CrackwatchError, match="holds the photos themselves"):
        segment(photos, photos)
    (labels := tmp_path / "labels").mkdir()
    (labels / "a.png").write_text("someone's label")
    with pytest.raises(CrackwatchError, match="would be overwritten"):
        segment(photos, labels)
    (labels / "mosaic.jpg").write_text("someone's picture")
    with pytest.raises(CrackwatchError, match="would be overwritten"):
        survey_of(photos, labels)
    assert segment(photos, tmp_path / "out") == segment(photos, tmp_path / "out")
    save(photos / "A.png", wall.image)
    with pytest.raises(CrackwatchError, match="share a mask's name"):
        segment(photos, tmp_path / "other")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_an_absurd_image_is_refused_before_it_is_decoded(photos):
    PIL.Image.new("1", (14_000, 14_000)).save(photos / "huge.png")
    (photos / "huge.png").write_bytes((photos / "huge.png").read_bytes()[:200])
    with pytest.raises(CrackwatchError, match="over 160 megapixels"):
        find_photos(photos)[0].read()


def test_the_finder_takes_any_size_and_only_pictures(wall):
    finder = CrackFinder()
    for height, width in ((1, 1), (5, 700), (577, 33)):
        assert finder(wall.image[:height, :width]).mask.shape == (height, width)
    with pytest.raises(CrackwatchError, match="uint8 BGR"):
        finder(wall.image / 255)
