"""A survey folder that is continued, edited, damaged or read-only."""

import csv
import subprocess

import cv2
import pytest
from support import COMMAND, assert_replay_gives, command, crack, events, read_survey, survey_of

import crackwatch
from crackwatch import CrackwatchError
from crackwatch.simulate.wall import generate_wall

NAMED = {"bridge": "Mill bridge", "element": "pier 2"}


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"mm_per_px": 0.8}, "crackwatch edit .* --mm-per-px"),
        ({"element": "pier 3"}, "crackwatch edit .* --element 'pier 3'"),
        ({"grading": {"concrete": "prestressed"}}, "crackwatch edit .* --config"),
        ({"cracks": {"min_length_px": 900}}, "choose another --out"),
    ],
)
def test_running_again_with_other_settings_is_refused_with_the_way_to_do_it(flight, surveyed, out, change, advice):
    with pytest.raises(CrackwatchError, match=advice):
        survey_of(flight.video, out, **NAMED | change)
    assert survey_of(flight.video, out)["cracks"] == read_survey(surveyed)["cracks"]


def test_an_edit_reaches_the_survey_its_messages_and_its_report(flight, surveyed, out, tmp_path):
    (config := tmp_path / "settings.yaml").write_text("grading: {concrete: prestressed}")
    assert command("edit", out, "--mm-per-px", 0.2, "--element", "pier 3", "--config", config).returncode == 0
    before, after = read_survey(surveyed), survey_of(flight.video, out)
    assert [found["length_mm"] for found in after["cracks"]] == pytest.approx(
        [found["length_mm"] / 2 for found in before["cracks"]], rel=0.02
    )
    assert_replay_gives(events(out, "cracks"), after)
    report = crackwatch.write_report(out)
    page = (report / "report.html").read_text("utf-8")
    assert "prestressed" in page and "pier 3" in page and "pier 2" not in page
    with (report / "cracks.csv").open(encoding="utf-8-sig") as table:
        assert [float(row["length_mm"]) for row in csv.DictReader(table)] == [
            each["length_mm"] for each in after["cracks"]
        ]


@pytest.mark.parametrize("reviewed", [True, False])
def test_a_closer_view_retracts_a_crack_unless_it_was_reviewed(tmp_path, reviewed):
    cracked, sound = (generate_wall((700, 800), 11, cracks).image for cracks in ([crack((200, 300), 35, 350, 5)], 0))
    cv2.imwrite(str(tmp_path / "far.png"), cv2.resize(cracked, None, fx=0.55, fy=0.55, interpolation=cv2.INTER_AREA))
    cv2.imwrite(str(tmp_path / "near.png"), sound)
    out = tmp_path / "out"
    assert len(survey_of(tmp_path / "far.png", out)["cracks"]) == 1
    if reviewed:
        crackwatch.edit(out, {"op": "review", "findings": ["crack-1"], "verdict": "accepted"})
    assert len(survey_of(tmp_path / "near.png", out)["cracks"]) == reviewed


def test_missing_keyframes_are_named_and_spoil_no_mosaic(flight, out):
    crackwatch.write_report(out)
    mosaics = {path: path.read_bytes() for path in out.rglob("mosaic*.jpg")}
    for path in sorted(out.glob("keyframes/*"))[1:4]:
        path.unlink()
    assert "3 keyframes" in crackwatch.run(flight.video, out).problems[-1]
    assert "3 keyframes are missing" in (crackwatch.write_report(out) / "report.html").read_text("utf-8")
    assert len(mosaics) == 2 and mosaics == {path: path.read_bytes() for path in mosaics}


def test_a_survey_on_read_only_media_is_reported_elsewhere_and_compared(need, out, tmp_path):
    if subprocess.run([need("unshare"), "-rm", "true"], capture_output=True).returncode:
        pytest.skip("this computer does not let a test mount a folder read-only")
    script = (
        """mount --bind -o ro out out && ! "$@" report out && "$@" report out --out paper && "$@" compare out out"""
    )
    result = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "sh", *COMMAND], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0 and "choose another folder with --out" in result.stderr
    assert (tmp_path / "paper/report.pdf").exists()


def test_a_report_overwrites_nothing_of_the_users(out, tmp_path):
    (own := tmp_path / "cracks.csv").write_text("mine")
    with pytest.raises(CrackwatchError, match="would be lost"):
        crackwatch.write_report(out, tmp_path)
    assert own.read_text() == "mine"


@pytest.mark.parametrize("spared", [0, 4096, 40_000])
def test_a_damaged_database_gets_one_line(out, spared):
    content = (out / "survey.db").read_bytes()
    (out / "survey.db").write_bytes(content[:spared].ljust(len(content), b"\xa5"))
    result = command("report", out)
    assert result.returncode == 1 and len(result.stderr.splitlines()) == 1 and "damaged" in result.stderr


@pytest.mark.parametrize("key", ["mm_per_px", "standoff_m", "marker_mm", "focal_px"])
def test_an_absurd_scale_is_refused(key):
    with pytest.raises(CrackwatchError, match=key):
        crackwatch.load_settings(None, **{key: 1e9})
