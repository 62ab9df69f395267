import re

import pytest
from support import ROOT, command, present_backends

from crackwatch import CrackwatchError, Settings, load_settings
from crackwatch.config import SECTIONS, AlertRule


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("mm_per_pix: 1", "unknown setting 'mm_per_pix'; did you mean mm_per_px?"),
        ("cracks:\n  max_gap: 1", "did you mean cracks.max_gap_px?"),
        ("mm_per_px: 0,5", "setting mm_per_px: .*number.*'0,5'"),
        ("mm_per_px: -1", "greater than or equal to 0.001"),
        ("mm_per_px: nan", "finite"),
        ("device: a/b", "one level of an MQTT topic"),
        ("device: '#'", "one level of an MQTT topic"),
        ("mqtt: http://ground", "expected mqtt://"),
        ("mqtt: mqtt://ground:port", "expected mqtt://"),
        ("realtime: maybe", "setting realtime"),
        ("cracks: {diagonal_from_deg: 70}", "must not exceed"),
        ("device: a\nDevice: b", "line 2: device is given twice"),
        ("cracks:\n\tgate: 1", "line 2"),
        ("- a\n- b", "key: value"),
    ],
)
def test_a_bad_file_names_the_cause(tmp_path, text, cause):
    (path := tmp_path / "settings.yaml").write_text(text)
    with pytest.raises(CrackwatchError, match=cause):
        load_settings(path)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_file_as_people_save_it(tmp_path, encoding, newline):
    (path := tmp_path / "settings.yaml").write_text(
        "MM-per-px: 5e-1\nelement: 007\nface: no\nbridge: Città\nmqtt:\nout: here\n", encoding, newline=newline
    )
    settings = load_settings(path)
    assert (settings.mm_per_px, settings.element, settings.face, settings.bridge) == (0.5, "007", "no", "Città")
    assert (settings.mqtt, settings.out) == (None, tmp_path / "here")


def test_the_command_line_wins(tmp_path):
    (path := tmp_path / "settings.yaml").write_text("device: file\nrealtime: yes\nmm_per_px: 1")
    settings = load_settings(path, device="typed", realtime=False, mm_per_px=None)
    assert (settings.device, settings.realtime, settings.mm_per_px) == ("typed", False, 1)


def test_a_password_is_never_shown():
    with pytest.raises(CrackwatchError) as error:
        load_settings(mqtt="mqtt://me:hunter2@ground:bad")
    assert "hunter2" not in str(error.value) + repr(load_settings(mqtt="mqtt://me:hunter2@ground"))


def test_every_setting_is_documented():
    documented = set(re.findall(r"`([\w.]+)`", (ROOT / "docs/settings.md").read_text("utf-8")))
    keys = {prefix + key for prefix, section in SECTIONS.items() for key in section.model_fields} | set(
        AlertRule.model_fields
    )
    assert set(Settings.model_fields) <= keys <= documented


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.mp4"], "source missing.mp4 does not exist"),
        (["notes.txt"], "notes.txt holds no video"),
        (["empty.mp4"], "not a readable video"),
        (["."], "holds no photos"),
        (["VIDEO", "--config", "missing.yaml"], "cannot read settings"),
        (["VIDEO", "--segmenter", "yolo11n-simam"], "is not a segmenter"),
        (["VIDEO", "--detector", "doc-cracknet"], "is not a detector"),
        (["VIDEO", "--detector", "notes.txt"], "not a usable ONNX model"),
        (["VIDEO", "--segmenter", "unet"], "neither an ONNX file nor a shipped model"),
        (["VIDEO", "--mm-per-px", "thin"], "setting mm_per_px"),
        (["VIDEO", "--colour"], "unrecognized arguments"),
        (["/dev/video97", "--config", "impatient.yaml"], "no picture from /dev/video97"),
        (["VIDEO", "--backend", "tensorrt"], "tensorrt back end"),
        (["VIDEO", "--backend", "cuda"], "cuda back end"),
        (["VIDEO", "--mavlink", "/bin/sh"], "expected udpin"),
        (["VIDEO", "--mavlink", "/dev/null"], "needs a live source"),
        ([], "give a source"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_no_survey(flight, tmp_path, arguments, cause):
    (tmp_path / "notes.txt").write_text("not a video\n" * 500)
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "impatient.yaml").write_text("camera: {wait: false}")
    if arguments[-1:] in (["cuda"], ["tensorrt"]) and arguments[-1] in present_backends():
        pytest.skip("this computer has that back end")
    result = command(
        "run", *(flight.video if each == "VIDEO" else each for each in arguments), "--out", "out", cwd=tmp_path
    )
    assert result.returncode != 0
    assert cause in result.stderr and result.stderr.count("\n") == 1
    assert not (tmp_path / "out/survey.json").exists()
