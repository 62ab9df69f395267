"""Reviewing in a real browser: by keyboard, mouse and touch, and over a link that drops."""

import re
import subprocess
from contextlib import closing

import numpy as np
import pytest
from pages import MARKUP, listed, looked_at, on_screen, open_pane, press_twice
from playwright.sync_api import expect
from support import Relay, blue_wall_survey, eventually, read_survey, reviewed, table

import crackwatch
from crackwatch.ground.station.server import station
from crackwatch.model.geometry import resampled

pytestmark = pytest.mark.browser


@pytest.fixture
def ground(out, tmp_path):
    with station(tmp_path / "state", folder=out, field=True) as running:
        yield running


def verdicts(out):
    return [each.review.verdict for each in reviewed(out).values()]


def test_by_keyboard_from_a_slip_to_the_report(ground, out, page):
    page.goto(ground.url)
    looked_at(page, "Crack 1")
    page.keyboard.press("a")
    looked_at(page, "Crack 2")
    page.keyboard.press("r")
    page.keyboard.press("u")
    looked_at(page, "Crack 2")
    eventually(lambda: verdicts(out) == ["accepted", None, None, None])
    page.keyboard.type("nnot this")
    page.keyboard.press("Escape")
    expect(page.locator("#note")).to_have_value("")
    page.keyboard.type("n" + MARKUP)
    page.reload()
    looked_at(page, "Crack 2")
    expect(page.locator("#note")).to_have_value(MARKUP)
    page.keyboard.type("gwide\n")
    expect(page.locator("#notice")).to_contain_text("write it like")
    expect(page.locator("#gauge")).to_have_value("wide")
    page.keyboard.type("g<0.1\n")
    page.focus("#orientation")
    for key in ("ArrowDown", "ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
    page.locator("#orientation").blur()
    page.keyboard.press("a")
    looked_at(page, "Crack 3")
    page.keyboard.press("4")
    for _ in range(8):  # held down
        page.keyboard.down("r")
        page.wait_for_timeout(100)
    page.keyboard.up("r")
    eventually(lambda: verdicts(out) == ["accepted", "accepted", "rejected", None])
    review = reviewed(out)["crack-2"].review
    assert (review.note, review.gauge_text, review.orientation) == (MARKUP, "under 0.1 mm", "vertical")
    expect(page.locator("#total")).to_have_text("3")
    states = {key: page.inner_text(f".row[data-key={key}] small") for key in listed(page)}
    assert states["crack-3"].startswith("severe")

    page.click("#report")
    with page.expect_popup() as opened:
        page.click("text=report.html")
    expect(opened.value.locator("#card-crack-2")).to_contain_text(MARKUP)
    assert opened.value.title().startswith("Mill bridge") and opened.value.locator("#card-crack-3").count() == 0
    text = " ".join(subprocess.check_output(["pdftotext", out / "report/report.pdf", "-"], text=True).split())
    assert MARKUP in text and "under 0.10 mm by gauge" in text
    for row in table(out / "report/cracks.csv"):
        assert f"({row['condition_state']})" in states[f"crack-{row['id']}"]
        assert f"{float(row['length_mm']):.0f} mm long" in page.inner_text(f".row[data-key=crack-{row['id']}]")
        assert row["note"] in {"", f"'{MARKUP}"}


@pytest.mark.parametrize("page", ["desktop", "tablet", "phone", "sideways"], indirect=True)
def test_a_reading_a_verdict_and_its_undoing_by_finger_or_mouse(ground, out, page):
    page.goto(ground.url)
    looked_at(page, "Crack 1")
    assert page.locator("#map").bounding_box()["height"] > 180
    page.fill("#gauge", "0.4 mm")
    press_twice(page, "#reject")
    looked_at(page, "Crack 2")
    eventually(lambda: verdicts(out) == ["rejected", None, None, None])
    page.press_on("#undo")
    looked_at(page, "Crack 1")
    assert verdicts(out) == [None] * 4 and reviewed(out)["crack-1"].finding.width_mm == 0.4
    page.press_on("#redo")
    eventually(lambda: verdicts(out)[0] == "rejected")


def test_no_verdict_before_the_photo_and_none_lost_while_the_link_is_down(ground, out, page):
    held = []
    page.route("**/api/photo/*", lambda route: held.append(route))
    with closing(Relay(ground.port)) as radio:
        page.goto(ground.url.replace(str(ground.port), radio.url.rpartition(":")[2]))
        expect(page.locator("#caption")).to_contain_text("loading")
        page.keyboard.press("r")
        expect(page.locator("#notice")).to_contain_text("Not judged")
        for route in held:
            route.continue_()
        page.unroute("**/api/photo/*")
        looked_at(page, "Crack 1")
        radio.silent = True
        for each in read_survey(out)["cracks"]:
            looked_at(page, f"Crack {each['id']}")
            page.keyboard.press("a")
        radio.refusing = True
        radio.cut()
        expect(page.locator("#warnings")).to_contain_text("4 edits wait")
        assert verdicts(out) == [None] * 4
        radio.silent = radio.refusing = False
        page.reload()
        expect(page.locator("#link")).to_have_text("0 not yet reviewed")
        eventually(lambda: verdicts(out) == ["accepted"] * 4)
        expect(page.locator("#warnings")).to_be_empty()


@pytest.mark.parametrize("page", ["desktop", "tablet"], indirect=True)
def test_each_tool_on_the_map(ground, out, page):
    cracks = read_survey(out)["cracks"]
    line = resampled(np.array(cracks[0]["paths"][0]), 5)
    middle = line[len(line) // 2]

    def use(tool, *points, said=None):
        page.press_on(f"#tool-{tool}")
        for point in points:
            page.press_at(*on_screen(page, point))
        if page.locator("#done").is_visible():
            page.press_on("#done")
        if said is not None:
            page.fill("#answers input", said)
            page.press_on("#go")

    def shows(text):
        expect(page.locator("#notice")).to_contain_text(text)
        page.press_on("#notice")

    page.goto(ground.url)
    looked_at(page, "Crack 1")
    use("split", line[2 * len(line) // 3])
    shows("Crack 1 split")
    use("join", line[len(line) // 3], line[-6])
    shows("joined")
    assert len(reviewed(out)) == len(cracks)
    use("trim", line[len(line) // 4])
    shows("trimmed")
    assert reviewed(out)["crack-1"].finding.length_px == pytest.approx(0.75 * cracks[0]["length_px"], rel=0.08)
    use("draw", line[2], line[len(line) // 2])
    shows("drawn")
    assert reviewed(out)["crack-1"].finding.length_px == pytest.approx(cracks[0]["length_px"], rel=0.08)
    corners = middle + np.array([[-60, -60], [60, -60], [60, 60], [-60, 60]])
    use("outline", *corners, said="delamination")
    shows("outlined")
    assert reviewed(out)["defect-1"].finding.area_px == pytest.approx(120**2, rel=0.05)
    use("exclude", *corners)
    shows("excluded")
    use("scale", *corners[:2], said="120,0 mm")
    shows("Scale changed")
    assert read_survey(out)["segments"][0]["mm_per_px"] == pytest.approx(1, rel=0.03)
    page.press_on("#rename")
    page.fill("[name=face]", MARKUP)
    page.press_on("#go")
    shows("Names changed")
    assert read_survey(out)["segments"][0]["face"] == MARKUP


def test_along_a_crack_through_its_photos_and_a_split_by_keyboard(ground, out, page):
    longest = max(read_survey(out)["cracks"], key=lambda each: each["length_px"])
    page.goto(ground.url)
    page.click(f".row[data-key=crack-{longest['id']}]")
    expect(page.locator("#local")).to_have_text(f"At its widest: {round(longest['graded_width_mm'], 2)} mm")
    photos = set()
    for key in "[" * 12 + "]" * 13:
        page.keyboard.press(key)
        expect(page.locator("#caption")).to_contain_text("%")
        page.wait_for_timeout(30)
        photos.add(page.inner_text("#caption").split(" · ")[0])
    assert len(photos) > 1
    for key in "[[[[z++":
        page.keyboard.press(key)
    expect(page.locator("#caption")).to_have_text(re.compile(r"frame \d+ · 2\d\d%"))
    page.keyboard.press("s")
    page.keyboard.press("Space")
    expect(page.locator("#total")).to_have_text("5")


@pytest.mark.parametrize("page", ["desktop", "phone"], indirect=True)
def test_resuming_sorting_filtering_and_judging_a_selection(ground, out, page):
    crackwatch.edit(out, {"op": "review", "findings": ["crack-1", "crack-2"], "verdict": "accepted"})
    page.goto(ground.url)
    looked_at(page, "Crack 3")
    open_pane(page, "list")
    page.press_on("#filtering")
    page.select_option("#sort", "width")
    page.press_on("#filtering")
    widest = sorted(read_survey(out)["cracks"], key=lambda each: -each["graded_width_mm"])
    assert listed(page) == [f"crack-{each['id']}" for each in widest]
    page.press_on("#filtering")
    page.select_option("#verdict", "none")
    page.press_on("#filtering")
    page.press_on("#all")
    page.press_on("#reject-all")
    eventually(lambda: verdicts(out) == ["accepted", "accepted", "rejected", "rejected"])
    page.press_on("#undo")
    eventually(lambda: verdicts(out) == ["accepted", "accepted", None, None])


@pytest.mark.exhaustive
def test_on_a_real_wall_each_number_and_each_line_chooses_its_own_crack(data, page, tmp_path):
    crackwatch.run(next(data.glob("check/bridge/images/499.*")), tmp_path / "out")
    cracks = read_survey(tmp_path / "out")["cracks"]
    with station(tmp_path / "state", folder=tmp_path / "out") as running:
        page.goto(running.url)
        for each in cracks:
            line = resampled(np.array(each["paths"][0]), 5)
            for by_label in (False, True):
                page.click("#fit")
                x, y = on_screen(page, line[len(line) // 2])
                if by_label:
                    page.click(".row[data-key]:not([aria-selected=true]) >> nth=3")
                    page.click("#fit")
                    corner, label = (
                        page.locator("#map").bounding_box(),
                        page.evaluate(
                            "(key) => (map.surfaceMap.draw(), map.surfaceMap.overlay.labels"
                            ".find(({ finding }) => finding.key === key)?.box)",
                            f"crack-{each['id']}",
                        ),
                    )
                    x, y = corner["x"] + label[0] + 8, corner["y"] + label[1] + 8
                page.mouse.click(x, y)
                expect(page.locator("#title")).to_have_text(f"Crack {each['id']}")
    assert len(cracks) > 10


def test_what_was_left_out_is_hatched_and_can_be_taken_in(tmp_path, page):
    out = blue_wall_survey(tmp_path)
    (ring,) = read_survey(out)["segments"][0]["coverage"]["left_out"]
    (left, top), (right, bottom) = np.min(ring, axis=0) - 30, np.max(ring, axis=0) + 30
    count_hatched = """() => {
        const { canvas } = document.getElementById("map").surfaceMap.overlay;
        const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
        copy.drawImage(canvas, 0, 0);
        const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
        return data.filter((red, at) => at % 4 === 0 && Math.abs(red - 0x56) < 4 && data[at + 2] > 0xe0).length;
    }"""
    with station(tmp_path / "state", folder=out) as running:
        page.goto(running.url)
        looked_at(page, "Crack 1")
        page.keyboard.press("f")
        eventually(lambda: page.evaluate(count_hatched) > 5000)
        page.keyboard.press("i")
        for corner in ((left, top), (right, top), (right, bottom), (left, bottom)):
            page.press_at(*on_screen(page, corner))
        page.keyboard.press("Enter")
        expect(page.locator("#total")).to_have_text("2")
        eventually(lambda: page.evaluate(count_hatched) == 0)
