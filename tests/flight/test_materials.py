"""Only concrete is inspected. What was left out can be seen, and taken back in."""

import shutil
import sqlite3
from contextlib import closing

import cv2
import numpy as np
import PIL.Image
import pytest
from support import CRACK_UNDER_BLUE, blue_wall_survey, command, events, known_fault, live_gaps, read_survey, survey_of

import crackwatch
from crackwatch.model.geometry import resampled
from crackwatch.simulate.strokes import smooth_field
from crackwatch.simulate.wall import generate_wall


def foliage(shape):
    rng = np.random.default_rng(5)
    light = sum(smooth_field(rng, shape, period, period) * 0.22 for period in (7, 20, 70))
    return (np.exp(light)[..., None] * (50, 110, 70)).clip(0, 255).astype(np.uint8)


def is_green(picture):
    blue, green, red = picture.astype(int).transpose(2, 0, 1)
    return green - np.maximum(blue, red) > 15


def test_a_face_ends_where_its_concrete_does(tmp_path):
    photo = generate_wall((1400, 800), 91, 0).image
    photo[:, 900:] = foliage((800, 500))
    cv2.imwrite(str(tmp_path / "edge.png"), photo)
    (segment,) = survey_of(tmp_path / "edge.png", tmp_path / "out")["segments"]
    assert (segment["coverage"]["area_px"], segment["coverage"]["left_out_px"]) == pytest.approx(
        (900 * 800, 500 * 800), rel=0.08
    )
    assert segment["coverage"]["gaps"] == []
    mosaic = cv2.imread(str(tmp_path / "out/mosaic.jpg"))
    assert mosaic.shape[1] == pytest.approx(900, abs=32) and is_green(mosaic).mean() < 0.02
    everything = survey_of(tmp_path / "edge.png", tmp_path / "all", materials="none")["segments"][0]["coverage"]
    assert everything["area_px"] == pytest.approx(1400 * 800, rel=0.05)


def test_a_photo_of_trees_is_no_segment_and_is_named(tmp_path):
    (photos := tmp_path / "photos").mkdir()
    cv2.imwrite(str(photos / "1-trees.png"), foliage((600, 800)))
    cv2.imwrite(str(photos / "2-wall.png"), generate_wall((800, 600), 92, 1).image)
    said = command("run", photos, "--out", out := tmp_path / "out").stdout
    survey = read_survey(out)
    assert [each["photo"] for each in survey["keyframes"]] == ["2-wall.png"] and len(survey["segments"]) == 1
    assert (survey["left_out_segments"], survey["left_out_photos"]) == ([0], ["1-trees.png"])
    assert survey["unjoined_photos"] == []
    assert "Left out as not concrete" in said and not is_green(cv2.imread(str(out / "mosaic.jpg"))).any()
    assert "nothing looks like concrete: 1-trees.png" in (crackwatch.write_report(out) / "report.html").read_text(
        "utf-8"
    )
    assert command("edit", out, "--segment", 0, "--take-in").returncode == 0
    assert len(read_survey(out)["segments"]) == 2


@pytest.fixture(scope="module")
def mistaken(tmp_path_factory):
    return blue_wall_survey(tmp_path_factory.mktemp("blue"))


def test_what_is_left_out_is_no_gap_and_raises_no_alert(mistaken):
    (segment,) = (survey := read_survey(mistaken))["segments"]
    assert len(survey["cracks"]) == 1 and segment["coverage"]["gaps"] == live_gaps(mistaken) == []
    assert segment["coverage"]["left_out_px"] == pytest.approx(560 * 290, rel=0.15)
    assert [each.get("crack_id") for each in events(mistaken, "alerts")] == [1]
    assert "Left out as steel or surroundings" in (crackwatch.write_report(mistaken) / "report.html").read_text("utf-8")


def test_taking_an_area_in_brings_its_cracks_and_undoing_takes_them_away(mistaken, tmp_path):
    before = read_survey(out := shutil.copytree(mistaken, tmp_path / "out"))
    (ring,) = before["segments"][0]["coverage"]["left_out"]
    (left, top), (right, bottom) = np.min(ring, axis=0) - 30, np.max(ring, axis=0) + 30
    for start, end in ((left, (left + right) / 2), ((left + right) / 2, right)):
        half = [(start, top), (end, top), (end, bottom), (start, bottom)]
        crackwatch.edit(out, {"op": "take_in", "segment": 0, "points": half})
    after = read_survey(out)
    assert after["cracks"][0]["length_px"] == pytest.approx(before["cracks"][0]["length_px"], abs=1)
    assert [each["length_px"] for each in after["cracks"][1:]] == pytest.approx([CRACK_UNDER_BLUE.length_px], rel=0.05)
    was, now = (each["segments"][0]["coverage"] for each in (before, after))
    assert (now["left_out"], now["gaps"]) == ([], [])
    assert now["area_px"] == pytest.approx(was["area_px"] + was["left_out_px"], rel=0.03)
    with pytest.raises(crackwatch.CrackwatchError, match="nothing was left out"):
        crackwatch.edit(out, {"op": "take_in", "segment": 0})
    for _ in range(2):
        crackwatch.edit(out, {"op": "undo"})
    undone = read_survey(out)
    assert (undone["segments"], undone["cracks"]) == (before["segments"], before["cracks"])


def test_a_survey_stored_without_judged_cells_opens_whole(out):
    """As format 2 was first released."""
    before = read_survey(out)
    with closing(sqlite3.connect(out / "survey.db")) as database, database:
        database.execute("UPDATE keyframes SET facts = json_remove(facts, '$.cells')")
    crackwatch.finish(out)
    after = read_survey(out)
    assert [each["id"] for each in after["cracks"]] == [each["id"] for each in before["cracks"]]
    was, now = (each["segments"][0]["coverage"] for each in (before, after))
    assert (now["area_px"], now["gaps"]) == (pytest.approx(was["area_px"], rel=0.01), [])


def test_segment_draws_its_findings_and_keeps_other_peoples_pictures(tmp_path):
    photo = generate_wall((1400, 800), 93, 0).image
    photo[:, :900] = generate_wall((900, 800), 93, 1).image
    photo[:, 900:] = foliage((800, 500))
    cv2.imwrite(str(tmp_path / "a.png"), photo)
    (entry,) = crackwatch.segment(tmp_path / "a.png", tmp_path / "out")["photos"]
    changed = cv2.absdiff(cv2.imread(str(tmp_path / "out" / entry["drawn"])), photo).max(axis=2) > 40
    x, y = resampled(np.array(entry["cracks"][0]["paths"][0]), 5).round().astype(int).T
    assert changed[y, x].mean() > 0.8 and changed[:, 950:].mean() > 0.03 > changed[100:, :850].mean()
    assert np.min(entry["left_out"][0], axis=0)[0] == pytest.approx(900, abs=32)
    (tmp_path / "taken/drawn").mkdir(parents=True)
    (tmp_path / "taken/drawn/a.jpg").write_bytes(b"mine")
    with pytest.raises(crackwatch.CrackwatchError, match="would be overwritten"):
        crackwatch.segment(tmp_path / "a.png", tmp_path / "taken")


@pytest.mark.exhaustive
def test_findings_on_real_steel_are_few(data, tmp_path):
    on_steel = 0
    for photo in crackwatch.segment(data / "check/steelwork/images", tmp_path)["photos"]:
        elements = np.asarray(PIL.Image.open(data / "check/steelwork/elements" / photo["mask"]))
        lines = [np.vstack(each["paths"]) for each in photo["cracks"]] + [each["outline"] for each in photo["defects"]]
        for line in lines:
            x, y = np.clip(np.round(line).astype(int), 0, np.subtract(photo["size"], 1)).T
            on_steel += np.isin(elements[y, x], (1, 2, 4, 5)).mean() > 0.5
    assert on_steel <= 4


@pytest.mark.exhaustive
@known_fault("bare shoots are too thin to show in the area model's small picture")
def test_no_shoot_of_a_real_creeper_is_counted(data):
    found = crackwatch.CrackFinder()(cv2.imread(str(data / "check/bridge-2/images/crack_005.jpg"))).cracks
    # The photo's cracks all run upright, and the creeper's shoots sideways.
    assert {each.orientation for each in found} == {"vertical"}


@pytest.mark.exhaustive
def test_a_stone_front_has_no_spall_and_its_cobbles_are_no_face(data, tmp_path):
    survey = survey_of(data / "check/church/images", tmp_path)
    assert (len(survey["segments"]), survey["defects"]) == (1, [])
