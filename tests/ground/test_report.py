import json
import shutil
import zipfile

import cv2
import ezdxf
import numpy as np
import pytest
from support import command, crack, film, read_survey, survey_of

import crackwatch
from crackwatch.ground.report import maps
from crackwatch.model.geometry import path_length
from crackwatch.simulate.flight import Camera, flight_over
from crackwatch.simulate.wall import TrueCrack, generate_wall
from crackwatch.survey.reviews import Review, save_review
from crackwatch.survey.store import Store


@pytest.fixture(scope="module")
def reported(surveyed, tmp_path_factory):
    """With its first crack rejected."""
    out = shutil.copytree(surveyed, tmp_path_factory.mktemp("reported") / "out")
    with Store.open(out) as store:
        save_review(store, store.cracks()[0].finding, Review(verdict="rejected"))
    (out / "report").mkdir()
    for name in ("my notes.txt", "cracks.geojson"):
        (out / "report" / name).touch()
    return crackwatch.write_report(out), read_survey(out)["cracks"][1:]


def test_a_new_report_replaces_only_its_own_files(reported):
    assert sorted(path.name for path in reported[0].iterdir()) == [
        "cracks.csv", "cracks.dxf", "labels.zip", "mosaic.jpg", "my notes.txt", "report.html", "report.pdf"
    ]  # fmt: skip
    assert "http" not in (reported[0] / "report.html").read_text("utf-8").replace("http-equiv", "").split("base64")[0]


def test_the_drawing_is_in_millimetres_with_layers_by_width(reported):
    drawing = ezdxf.readfile(reported[0] / "cracks.dxf")
    assert drawing.units == ezdxf.units.MM and not drawing.audit().errors
    lines = drawing.modelspace().query("LWPOLYLINE")
    assert sum(path_length(np.array(line.get_points("xy"))) for line in lines) == pytest.approx(
        sum(each["length_mm"] for each in reported[1]), rel=0.05
    )
    assert {line.dxf.layer for line in lines} == {
        "CRACK_OVER_1.27MM" if each["width_mm"] > 1.27 else "CRACK_0.30_TO_1.27MM" for each in reported[1]
    }
    x, y = reported[1][0]["paths"][0][0]
    assert lines[0].get_points("xy")[0] == pytest.approx((0.4 * x, -0.4 * y))


def test_the_labels_lie_on_the_cracks_that_stand(reported):
    with zipfile.ZipFile(reported[0] / "labels.zip") as archive:
        coco = json.loads(archive.read("annotations/instances_default.json"))
        assert {each["attributes"]["crack"] for each in coco["annotations"]} == {each["id"] for each in reported[1]}
        names = {image["id"]: image["file_name"] for image in coco["images"]}
        for label in (each for each in coco["annotations"] if each["area"] > 600):
            grey = cv2.imdecode(np.frombuffer(archive.read(f"images/default/{names[label['image_id']]}"), np.uint8), 0)
            mask = cv2.fillPoly(
                np.zeros_like(grey), [np.reshape(ring, (-1, 2)).astype(np.int32) for ring in label["segmentation"]], 1
            )
            assert np.percentile(grey[mask > 0], 10) < np.percentile(grey, 10) - 12


def test_a_mosaic_too_large_for_one_file_comes_in_sheets_that_fit_together(reported, tmp_path, monkeypatch):
    monkeypatch.setattr(maps, "_SHEET_PIXELS", 800 * 800)
    sheets = crackwatch.write_report(shutil.copytree(reported[0].parent, tmp_path / "out"))
    assert len(list(sheets.glob("mosaic*.jpg"))) == 6
    sheet, whole = cv2.imread(str(sheets / "mosaic-x800-y0.jpg")), cv2.imread(str(reported[0] / "mosaic.jpg"))
    assert np.median(cv2.absdiff(sheet, whole[:800, 800:1600])) <= 1


def test_positions_give_geojson(flight, tmp_path):
    shutil.copy(flight.video, tmp_path / "a.mp4")
    (tmp_path / "a.SRT").write_text(
        "".join(
            f"{n + 1}\n00:00:0{n},000 --> 00:00:0{n + 1},000\n[latitude: 45.5] [longitude: 9.25]\n\n" for n in range(9)
        )
    )
    survey_of(tmp_path / "a.mp4", tmp_path / "out")
    out = crackwatch.write_report(tmp_path / "out")
    assert [
        feature["geometry"]["coordinates"] for feature in json.loads((out / "cracks.geojson").read_text())["features"]
    ] == [[9.25, 45.5]] * 4
    assert (out / "cracks-px.dxf").exists() and not (out / "cracks.dxf").exists()


@pytest.fixture(scope="module")
def years_apart(tmp_path_factory):
    """One wall, flown the second time backwards, rolled, and with another camera."""
    folder = tmp_path_factory.mktemp("years")
    same, grown = [crack((300, 300), 70, 400), crack((1500, 950), -10, 450, 5, 1)], crack((800, 250), 20, 700, 2.5, 2)
    before, after = [*same, TrueCrack(grown.path[:120], 2.5)], [*same, grown, crack((700, 1000), -40, 300, 2, 3)]
    for name, cracks, camera, way in (
        ("old", before, Camera(size=(960, 540)), 1),
        ("new", after, Camera(size=(1120, 630), roll_deg=6), -1),
    ):
        shot = film(
            folder / f"{name}.mp4",
            generate_wall((2200, 1300), 21, cracks),
            flight_over((2200, 1300), camera, len(cracks), 35)[::way],
            camera,
        )
        survey_of(shot.video, folder / name)
    return folder


def test_compare_finds_the_added_and_the_lengthened_crack_and_nothing_else(years_apart):
    result = command("compare", years_apart / "old", years_apart / "new", "--json")
    lengths = {each["id"]: each["length_px"] for each in read_survey(years_apart / "new")["cracks"]}
    changes = json.loads(result.stdout)["changes"]
    assert len(changes) == 2
    assert {change["kind"]: lengths[change["new_id"]] for change in changes} == pytest.approx(
        {"new": 300, "longer": 700}, rel=0.1
    )
    assert [change.kind for change in crackwatch.compare(years_apart / "new", years_apart / "old")] == ["not_found"]
    assert command("compare", years_apart / "old", years_apart / "old").stdout == "No crack has changed.\n"


def test_compare_tells_a_wider_crack_and_one_that_was_not_covered(years_apart, tmp_path):
    wall = generate_wall((2200, 1300), 21, [crack((300, 300), 70, 400, 6)])
    (photos := tmp_path / "photos").mkdir()
    cv2.imwrite(
        str(photos / "near.png"),
        cv2.resize(wall.image[150:850, 100:760], None, fx=1.3, fy=1.3, interpolation=cv2.INTER_CUBIC),
    )
    survey_of(photos, tmp_path / "near")
    assert [change.kind for change in crackwatch.compare(years_apart / "old", tmp_path / "near")] == [
        "wider",
        "not_covered",
        "not_covered",
    ]


def test_surveys_of_different_walls_are_not_compared(years_apart, surveyed):
    with pytest.raises(crackwatch.CrackwatchError, match="no surface in common"):
        crackwatch.compare(years_apart / "old", surveyed)
