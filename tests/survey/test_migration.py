"""format-1.zip is a simulated, reviewed survey that release 22889ce wrote, with the cracks.csv of its report."""

import csv
import json
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from dataclasses import fields, replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from support import assert_replay_gives, crack, events, read_survey, reviewed, survey_of

import crackwatch
from crackwatch.model.findings import Anchored, Crack, Part, Position
from crackwatch.simulate.wall import generate_wall
from crackwatch.survey import rows
from crackwatch.survey.reviewed import ReviewedSurvey
from crackwatch.survey.store import Store


@pytest.fixture
def old(tmp_path):
    zipfile.ZipFile(Path(__file__).with_name("format-1.zip")).extractall(tmp_path / "old")
    return tmp_path / "old"


def query(folder, text):
    with closing(sqlite3.connect(folder / "survey.db")) as database:
        return database.execute(text).fetchall()


def dump(folder):
    with closing(sqlite3.connect(folder / "survey.db")) as database:
        return list(database.iterdump())


def test_an_old_survey_opens_whole(old):
    before, reviews, logged = (
        read_survey(old),
        query(old, "SELECT crack, review FROM reviews"),
        query(old, "SELECT * FROM events"),
    )
    links = query(old, "SELECT * FROM links")
    with Store.open(old) as store:
        after = json.loads(json.dumps(ReviewedSurvey.of(store).document))
        assert store.edits("review", "crack") == reviews and len(reviews) == 4
    assert (query(old, "SELECT * FROM events"), query(old, "SELECT * FROM links")) == (logged, links)
    assert (after["sources"], len(before["defects"])) == (before["sources"], 1)
    for key in ("cracks", "defects", "keyframes"):
        for was, now in zip(before[key], after[key], strict=True):
            pose = was.pop("surface_from_frame", None)
            assert was.items() <= now.items()
            assert pose is None or np.divide(
                now["surface_from_frame"], now["surface_from_frame"][2][2]
            ) == pytest.approx(np.array(pose))
    (was,), (now,) = before["segments"], after["segments"]
    assert (now["mm_per_px"], now["element"]) == (was["mm_per_px"], "pier 2")
    assert now["coverage"]["area_px"] == pytest.approx(was["coverage"]["area_px"], rel=0.03)


def test_its_report_has_the_same_rows(old):
    was, now = (
        list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
        for path in (old / "cracks.csv", crackwatch.write_report(old) / "cracks.csv")
    )
    assert [(row["gauge_mm"], row["note"]) for row in now] == [("1.9", "größer"), ("", "")]
    for before, after in zip(was, now, strict=True):
        # Spacing once graded any two neighbours, and the report worked it out anew.
        kept = before.keys() - {"spacing_mm", "condition_state"}
        kept -= {"width_px", "max_width_mm"} if before["gauge_mm"] else set()  # these contradicted a gauge reading
        kept -= {"angle_deg", "slope"} if before["id"] == "3" else set()  # and these, its corrected orientation
        assert {key: after[key] for key in kept} == {key: before[key] for key in kept}


def test_it_is_continued_with_its_ids_and_reviews(old, tmp_path):
    cracks = [crack((120, 110), 55, 200, 2), crack((380, 260), -10, 240, 4, 1), crack((800, 100), 85, 190, 3, 2)]
    cv2.imwrite(str(tmp_path / "again.png"), generate_wall((1000, 400), 51, cracks).image[40:360, 620:])
    survey = survey_of(tmp_path / "again.png", old, bridge="Mill bridge", element="pier 2")
    assert ([each["id"] for each in survey["cracks"]], len(survey["segments"]), len(survey["defects"])) == (
        [1, 2, 3],
        1,
        1,
    )
    assert_replay_gives(events(old, "cracks"), survey)
    assert [reviewed(old)[f"crack-{number}"].review.verdict for number in (1, 2, 3)] == ["rejected", "accepted", None]


def test_it_has_the_tables_of_a_new_one(old, surveyed):
    with Store.open(old):
        pass
    layout = """SELECT tables.name, columns.name, columns.type, "notnull", pk
        FROM sqlite_master AS tables LEFT JOIN pragma_table_info(tables.name) AS columns ORDER BY 1, cid"""
    assert query(old, layout) == query(surveyed, layout)


@pytest.mark.parametrize("statement", ["INSERT INTO patches", "DROP TABLE reviews", "user_version = "])
def test_a_power_cut_during_the_migration_leaves_the_old_survey(old, statement):
    program = """if True:
        import os, pathlib, sqlite3, sys
        from crackwatch.survey import database
        class Dying(sqlite3.Connection):
            def execute(self, text, *values):
                super().execute("PRAGMA cache_size = 1")  # so that the half-done work reaches the disk
                done = super().execute(text, *values)
                return os._exit(9) if sys.argv[2] in text else done
        sqlite3.connect = lambda path, **_: Dying(path)
        database.connect(pathlib.Path(sys.argv[1]))
    """
    before = dump(old)
    assert subprocess.run([sys.executable, "-c", program, old, statement]).returncode == 9
    assert (dump(old), query(old, "PRAGMA user_version")) == (before, [(1,)])
    with Store.open(old) as store:
        assert len(store.edits("review", "crack")) == 4


def test_every_field_of_a_crack_is_stored(surveyed):
    found = replace(
        Crack.from_json(read_survey(surveyed)["cracks"][0]), position=Position(1, 2, 3), parts=[Part(1, [[[0, 1]]])]
    )
    _, record, anchors = rows.finding_row(Anchored(found, np.zeros((1, 3))))
    assert json.loads(record).keys() == {each.name for each in fields(Crack)}
    assert rows.crack_from(record, anchors).finding == found
