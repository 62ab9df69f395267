import json
import re
import shutil
import subprocess
import zipfile
from collections import Counter

import cv2
import ezdxf
import numpy as np
import pytest
from support import command, read_survey, survey_of, table

import crackwatch
from crackwatch.ground.report import mosaics
from crackwatch.ground.report.fonts import missing_fonts
from crackwatch.model.geometry import path_length
from crackwatch.simulate.wall import generate_wall


@pytest.fixture(scope="module")
def reported(surveyed, tmp_path_factory):
    """With its first crack rejected."""
    out = shutil.copytree(surveyed, tmp_path_factory.mktemp("reported") / "out")
    crackwatch.edit(out, {"op": "review", "findings": ["crack-1"], "verdict": "rejected"})
    (out / "report").mkdir()
    for name in ("my notes.txt", "cracks.geojson"):
        (out / "report" / name).touch()
    return crackwatch.write_report(out), read_survey(out)["cracks"][1:]


def test_a_new_report_replaces_only_its_own_files(reported):
    assert sorted(path.name for path in reported[0].iterdir()) == [
        "cracks.csv", "cracks.dxf", "labels.zip", "mosaic.jpg", "my notes.txt", "quantities.csv",
        "report.html", "report.pdf",
    ]  # fmt: skip
    assert (
        "http"
        not in (reported[0] / "report.html")
        .read_text("utf-8")
        .replace("http-equiv", "")
        .replace("http://www.w3.org/2000/svg", "")
        .split("base64")[0]
    )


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
    monkeypatch.setattr(mosaics, "_SHEET_PIXELS", 800 * 800)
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


def pdf_text(path, *options):
    return " ".join(subprocess.check_output(["pdftotext", "-layout", *options, path, "-"], text=True).split())


def test_quantities_are_true_and_the_same_in_every_form(flight, surveyed, need, tmp_path):
    need("pdftotext")
    report, true = crackwatch.write_report(surveyed, tmp_path), Counter()
    for each in flight.wall.cracks:
        true["3" if 0.4 * each.width_px > 1.27 else "2"] += each.length_px * 0.4 / 1000
    stated = {row["state"]: float(row["quantity"]) for row in table(report / "quantities.csv")}
    assert stated == pytest.approx(true, rel=0.1)
    row = f"pier 2 Cracking (1130) m {stated['2']:.2f} {stated['3']:.2f} {sum(stated.values()):.2f}"
    page = (report / "report.html").read_text("utf-8")
    assert row in " ".join(re.sub(r"<[^>]*>", " ", page).split()) and row in pdf_text(report / "report.pdf")
    first = pdf_text(report / "report.pdf", "-l", "1")
    assert all(
        words in first for words in ("Look at these first", "Not looked for", "can miss", "0 of the 4", "Signature")
    )
    links, anchors = set(re.findall(r'href="#([^"]*)"', page)), set(re.findall(r' id="([^"]*)"', page))
    assert links <= anchors and {"card-crack-1", "row-crack-1", "sheet-1"} <= links
    assert (report / "report.pdf").read_bytes().count(b"/Link") >= 4 * 4


def test_several_surveys_in_us_units_under_a_firms_name(out, need, tmp_path):
    need("pdftotext")
    cv2.imwrite(str(tmp_path / "sound.png"), generate_wall((900, 600), 1, 0).image)
    survey_of(tmp_path / "sound.png", tmp_path / "sound", mm_per_px=0.2, bridge="Mill bridge", element="Опора 5 mm")
    (config := tmp_path / "firm.yaml").write_text(
        "report: {firm: A & B, logo: sound.png, inspector: N. N., issued: 3 May, units: US}"
    )
    assert command("report", out, tmp_path / "sound", "--out", tmp_path / "both", "--config", config).returncode == 0
    text = pdf_text(tmp_path / "both/report.pdf")
    assert all(words in text for words in ("A & B", "N. N.", "3 May", "Crack A-1", "Опора 5 mm None found", " ft²"))
    assert " mm" not in text.replace("Опора 5 mm", "") and {
        row["unit"] for row in table(tmp_path / "both/quantities.csv")
    } == {"ft"}
    assert "counted twice" not in text and "twice" in command("report", out, out).stderr
    conclusion = pdf_text(crackwatch.write_report(tmp_path / "sound") / "report.pdf", "-l", "1")
    assert (
        "No crack and no other defect was found. Inspected: 0.02" in conclusion
        and "finer than about 0.24 mm" in conclusion
    )


def test_a_missing_font_is_named():
    assert missing_fonts("Übergang, Опора, γέφυρα") is None
    assert "Noto Sans CJK" in missing_fonts("\U0002b81d")  # too rare for any distribution's fonts
