"""An engineer's corrections: they can be undone, outlast later flights, and reach every output."""

import json
import shutil
import zipfile

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import command, crack, read_survey, reviewed, survey_of, table

import crackwatch
from crackwatch import CrackwatchError
from crackwatch.model.geometry import lengths, resampled
from crackwatch.simulate.wall import TrueCrack, generate_wall, with_spall
from crackwatch.survey.reviews import read_gauge

LONG, SHORT = crack((100, 200), 5, 1000, 3), crack((200, 520), -10, 330, 6, 1)
SIZE = (1200, 700)


def photographed(folder, drawn, name="wall.png", **settings):
    cv2.imwrite(str(folder / name), generate_wall(SIZE, 31, drawn).image)
    return survey_of(folder / name, folder / "out", mm_per_px=0.4, **settings)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """One photo, whose pixels are its segment's units. Crack 1 is the long one."""
    folder = tmp_path_factory.mktemp("photo")
    found = [each["length_px"] for each in photographed(folder, [LONG, SHORT])["cracks"]]
    assert found == pytest.approx([LONG.length_px, SHORT.length_px], rel=0.03)
    return folder / "out"


@pytest.fixture
def out(original, tmp_path):
    return shutil.copytree(original, tmp_path / "out")


def lengths_px(folder):
    return {each.name: each.finding.length_px for each in reviewed(folder).values() if each.key.startswith("crack")}


def along(true, share):
    return true.path[int(share * (len(true.path) - 1))].tolist()


@pytest.mark.parametrize(
    ("text", "mm", "bound"),
    [
        ("0.4 mm", 0.4, False),
        (" 0,4", 0.4, False),
        ("<0.1", 0.1, True),
        ("≤ .1MM", 0.1, True),
        ("0.02 in", 0.508, False),
        ("400 µm", 0.4, False),
        ("", None, False),
    ],
)
def test_a_gauge_reading_is_understood_as_inspectors_write_it(text, mm, bound):
    assert read_gauge(text) == {"gauge_mm": mm, "gauge_is_bound": bound}


@pytest.mark.parametrize("text", ["wide", "0", "-1", "0.4 m", "1e9", "0.2-0.4", "nan"])
def test_what_is_no_width_is_refused_by_name(text):
    with pytest.raises(CrackwatchError, match="write it like"):
        read_gauge(text)


def test_a_missed_crack_is_drawn_with_three_rough_clicks_and_measured(tmp_path):
    assert photographed(tmp_path, [LONG], cracks={"min_length_px": 5000})["cracks"] == []
    clicks = " ".join(f"{x + 5},{y - 6}" for x, y in (along(LONG, share) for share in (0, 0.5, 1)))
    assert command("edit", tmp_path / "out", "--draw", clicks).returncode == 0
    (drawn,) = reviewed(tmp_path / "out").values()
    off = lengths(resampled(np.array(drawn.finding.paths[0]), 3)[:, None] - resampled(LONG.path, 1)).min(axis=1)
    assert np.percentile(off, 95) < 2 and (drawn.origin, drawn.review.verdict) == ("drawn", "accepted")
    assert drawn.finding.length_px == pytest.approx(LONG.length_px, rel=0.05)
    assert drawn.finding.width_mm == pytest.approx(1.2, abs=0.15)
    assert read_survey(tmp_path / "out")["cracks"] == []  # which keeps the models' word


def test_drawing_over_a_known_crack_does_not_count_it_twice(out):
    crackwatch.edit(out, {"op": "draw", "segment": 0, "points": [along(LONG, 0.2), along(LONG, 0.7)]})
    assert lengths_px(out) == pytest.approx({"1": LONG.length_px, "2": SHORT.length_px}, rel=0.08)


def test_split_trim_join_and_their_undoing(out):
    before = lengths_px(out)
    assert command("edit", out, "--finding", 1, "--split", "{},{}".format(*along(LONG, 0.7))).returncode == 0
    assert lengths_px(out) == pytest.approx(before | {"1": 0.7 * before["1"], "3": 0.3 * before["1"]}, rel=0.06)
    crackwatch.edit(out, {"op": "trim", "finding": "crack-1", "point": along(LONG, 0.2)})
    assert command("edit", out, "--finding", 3, 1, "--join").returncode == 0
    assert lengths_px(out) == pytest.approx(before | {"1": 0.8 * before["1"]}, rel=0.04)
    for _ in range(3):
        crackwatch.edit(out, {"op": "undo"})
    assert lengths_px(out) == before
    assert "Redone: Crack 1 split" in command("edit", out, "--redo").stdout and len(lengths_px(out)) == 3


def test_areas_exclusions_states_and_a_scale_reach_the_report_and_the_labels(out):
    square = [[700, 450], [900, 450], [900, 650], [700, 650]]
    crackwatch.edit(out, {"op": "outline", "segment": 0, "kind": "Efflorescence", "points": square})
    crackwatch.edit(
        out,
        {"op": "outline", "segment": 0, "kind": "excluded", "points": [[100, 400], [600, 400], [600, 600], [100, 600]]},
    )
    crackwatch.edit(out, {"op": "describe", "points": [[0, 0], [300, 400]], "length_mm": 500})
    crackwatch.edit(
        out, {"op": "review", "findings": ["crack-1"], "state": 4, "gauge": "2.5 mm", "orientation": "vertical"}
    )
    report = crackwatch.write_report(out)
    assert [(row["defect"], row["state"], float(row["quantity"])) for row in table(report / "quantities.csv")] == [
        ("crack", "4", pytest.approx(LONG.length_px / 1000, rel=0.05)),
        ("efflorescence", "", pytest.approx(0.04, rel=0.01)),
    ]
    (row,) = table(report / "cracks.csv")
    assert [row[key] for key in ("width_mm", "max_width_mm", "graded_width_mm", "orientation", "angle_deg")] == [
        "2.5",
        "2.5",
        "2.5",
        "vertical",
        "",
    ]
    with zipfile.ZipFile(report / "labels.zip") as archive:
        coco = json.loads(archive.read("annotations/instances_default.json"))
        picture = cv2.imdecode(
            np.frombuffer(archive.read(f"images/default/{coco['images'][0]['file_name']}"), np.uint8), 0
        )
    assert [each["name"] for each in coco["categories"]] == ["crack", "efflorescence"] and len(coco["annotations"]) == 2
    assert np.ptp(picture[420:580, 120:580]) < 3  # a crack that has no label must not be taught as sound
    crackwatch.edit(out, {"op": "review", "findings": ["defect-2"], "verdict": "rejected"})
    assert len(lengths_px(out)) == 2


def test_undoing_the_only_scale_takes_the_millimetres_away(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), generate_wall(SIZE, 31, [SHORT]).image)
    survey_of(tmp_path / "a.png", out := tmp_path / "out")
    for operation, scaled in (({"op": "describe", "mm_per_px": 0.5}, True), ({"op": "undo"}, False)):
        crackwatch.edit(out, operation)
        assert (read_survey(out)["cracks"][0]["length_mm"] is not None) == scaled


def test_readings_notes_and_cuts_outlast_a_flight_that_joins_two_cracks(tmp_path):
    ends = [TrueCrack(LONG.path[:100], 3), TrueCrack(LONG.path[-100:], 3)]
    cv2.imwrite(
        str(tmp_path / "far.png"),
        cv2.resize(generate_wall(SIZE, 31, ends).image, None, fx=0.6, fy=0.6, interpolation=cv2.INTER_AREA),
    )
    out = tmp_path / "out"
    found = survey_of(tmp_path / "far.png", out, mm_per_px=0.4 / 0.6)["cracks"]
    left, _ = sorted(found, key=lambda each: each["paths"][0][0])
    for key, gauge, note in (("crack-1", "0.4", "dry"), ("crack-2", "1.5", "leaking")):
        crackwatch.edit(out, {"op": "review", "findings": [key], "gauge": gauge, "note": note, "verdict": "accepted"})
    crackwatch.edit(
        out, {"op": "trim", "finding": f"crack-{left['id']}", "point": np.multiply(along(LONG, 0.1), 0.6).tolist()}
    )
    assert len(photographed(tmp_path, [LONG], "near.png")["cracks"]) == 1
    (joined,) = reviewed(out).values()
    assert (joined.review.readings, joined.review.note, joined.finding.width_mm) == (
        ("0.4 mm", "1.5 mm"),
        "dry / leaking",
        1.5,
    )
    assert joined.review.verdict is None and joined.finding.length_mm == pytest.approx(
        0.9 * 0.4 * LONG.length_px, rel=0.05
    )
    crackwatch.edit(out, {"op": "review", "findings": ["crack-2"], "gauge": "0.7", "note": ""})
    (joined,) = reviewed(out).values()
    assert (joined.review.readings, joined.review.note) == (("0.7 mm",), "")


def test_rejecting_a_spall_gives_back_the_crack_that_it_hid(tmp_path):
    cv2.imwrite(
        str(tmp_path / "a.png"), with_spall(generate_wall(SIZE, 31, [LONG]), (1000, 280), 110, 3, bar=False).image
    )
    survey_of(tmp_path / "a.png", out := tmp_path / "out", mm_per_px=0.4)
    hidden = sum(lengths_px(out).values())
    crackwatch.edit(out, {"op": "review", "findings": ["defect-1"], "verdict": "rejected"})
    assert sum(lengths_px(out).values()) > hidden + 10
    crackwatch.edit(out, {"op": "undo"})
    assert sum(lengths_px(out).values()) == pytest.approx(hidden, abs=1)


@settings(max_examples=12)
@given(st.lists(st.sampled_from(["undo", "undo", "redo", "accepted", "rejected"]), max_size=10))
def test_undo_and_redo_work_as_in_any_editor_and_a_repeat_is_done_once(original, tmp_path_factory, actions):
    out, done, undone = shutil.copytree(original, tmp_path_factory.mktemp("log") / "out"), [], []
    for number, action in enumerate(actions):
        source, target = {"undo": (done, undone), "redo": (undone, done)}.get(action, ([action], done))
        operation = (
            {"op": action}
            if action in {"undo", "redo"}
            else {"op": "review", "findings": ["crack-1"], "verdict": action}
        )
        if not source:
            with pytest.raises(CrackwatchError, match="nothing to"):
                crackwatch.edit(out, operation)
            continue
        for _ in range(2):
            crackwatch.edit(out, operation | {"key": str(number)})
        target.append(source.pop())
        undone = undone if action in {"undo", "redo"} else []
    assert reviewed(out)["crack-1"].review.verdict == (done[-1] if done else None)


@pytest.mark.parametrize(
    ("operation", "why"),
    [
        ({"op": "draw", "segment": 0, "points": [[9000, 0], [9100, 0]]}, "must lie on a photo"),
        ({"op": "draw", "segment": 0, "points": [[50, 50], [50, 50]]}, "at least 15 px"),
        ({"op": "draw", "segment": 7, "points": [[0, 0], [99, 0]]}, "no segment 7"),
        ({"op": "split", "finding": "crack-1", "point": [600, 650]}, "not on crack 1"),
        ({"op": "join", "findings": ["crack-1", "crack-1"]}, "different cracks"),
        ({"op": "outline", "segment": 0, "kind": "a", "points": [[0, 0], [5, 5], [9, 9]]}, "no area"),
        ({"op": "review", "findings": ["crack-1", "crack-9"], "verdict": "rejected"}, "no crack 9"),
        ({"op": "review", "findings": ["crack-1"], "state": 5}, "state"),
        ({"op": "describe", "points": [[0, 0], [1, 0]], "length_mm": 5}, "10 px apart"),
    ],
)
def test_a_refused_edit_names_the_cause_and_changes_nothing(original, out, operation, why):
    with pytest.raises(CrackwatchError, match=why):
        crackwatch.edit(out, operation)
    assert reviewed(out) == reviewed(original)
