"""The ground station in a real browser."""

import csv
import json
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect
from support import command, eventually, inbox, read_survey, running, started

from crackwatch.ground.station.server import station
from crackwatch.link.client import Broker
from crackwatch.survey.store import Store

expect.set_options(timeout=60_000)
MARKUP = '=1+1 <img src=x onerror="document.title=1"> #x() */_+ a/b'
MAP_IS_PAINTED = """() => {
    const canvas = document.getElementById("map");
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((value, index) => index % 4 === 1 && value > 100).length > 0.4 * canvas.width * canvas.height;
}"""


def shown_ids(page):
    return sorted(int(row.get_attribute("data-id")) for row in page.locator(".row").all())


@pytest.mark.lengthy
def test_from_the_flight_to_the_report(long_flight, page, tmp_path):
    out = tmp_path / "out"
    settings = {"realtime": True, "device": "<b>drone", "element": MARKUP, "mm_per_px": 0.5, "link": {"commands": True}}
    with station(tmp_path / "state") as ground:
        page.goto(ground.url)
        expect(page.locator("#waiting")).to_be_visible()
        with running(
            long_flight.video, out, mqtt=f"mqtt://{ground.broker}", alerts=[{"name": "any"}], **settings
        ) as agent:
            expect(page.locator("#alarm")).to_contain_text(re.compile(r"<b>drone: Crack \d is any"))
            expect(page.locator(".row img[src]").first).to_have_js_property("naturalWidth", 192)
            page.reload()
            expect(page.locator('.row[data-id="1"]')).to_be_visible()
            expect(page.locator("#link")).to_contain_text(MARKUP)
            page.click("#pause")
            expect(page.locator("#state")).to_have_text("paused")
            page.click("#resume")
            expect(page.locator("#state")).to_have_text("running")
            agent.result()
        expect(page.locator("#state")).to_have_text("stopped")
    ids = [crack["id"] for crack in read_survey(out)["cracks"]]
    with station(tmp_path / "state", port=ground.port):  # restarted, with the drone gone
        page.reload()
        expect(page.locator("#total")).to_have_text(str(len(ids)))
        eventually(lambda: shown_ids(page) == ids and page.evaluate(MAP_IS_PAINTED))

    with started("station", out, "--port", 0) as reviewing:
        page.goto(reviewing.stdout.readline().split()[-1])
        expect(page.locator("#photo")).not_to_have_js_property("naturalWidth", 0)
        for key in ("r", "v", "g", "0", ",", "7", "Enter", "n"):
            page.keyboard.press(key)
        page.keyboard.type(MARKUP + "\n")
        page.keyboard.press("a")
        expect(page.locator("#link")).to_have_text(f"{len(ids) - 2} not yet reviewed")
        expect(page.locator("#total")).to_have_text(str(len(ids) - 1))
    with Store.open(out) as store:
        assert [each.finding.as_json() for each in store.cracks()] == read_survey(out)["cracks"]

    assert command("report", out).returncode == 0
    page.goto((out / "report/report.html").as_uri())
    expect(page.locator("#total")).to_have_text(str(len(ids) - 1))
    assert page.locator("article h3").all_inner_texts() == [f"Crack {number}" for number in ids[1:]]
    expect(page.locator("article").first).to_contain_text(MARKUP)
    assert page.title().startswith("Crack survey")
    text = " ".join(subprocess.check_output(["pdftotext", out / "report/report.pdf", "-"], text=True).split())
    assert MARKUP in text and "0.70 mm by gauge" in text and f"Crack {ids[0]} " not in text
    first, *_ = csv.DictReader((out / "report/cracks.csv").read_text("utf-8-sig").splitlines())
    assert [first[key] for key in ("id", "orientation", "width_mm", "verdict", "note", "element")] == [
        str(ids[1]), "vertical", "0.7", "accepted", f"'{MARKUP}", f"'{MARKUP}"
    ]  # fmt: skip


def test_a_late_station_asks_for_what_it_missed_and_shrugs_off_nonsense(surveyed, mosquitto, page, tmp_path):
    out = shutil.copytree(surveyed, tmp_path / "out")
    survey = read_survey(out)
    with inbox(mosquitto.start().url) as heard, running("/dev/video97", out, mqtt=mosquitto.url, device="d"):
        eventually(lambda: len(heard.on("previews")) == len(survey["keyframes"]))
        good = heard.on("cracks")[0]
        with station(tmp_path / "state", broker=Broker(mosquitto.url)) as ground:
            page.goto(ground.url)
            expect(page.locator("#name")).to_have_text("d")
            nowhere = {"id": 0, "segment": 0, "element": None, "size": [9, 9], "surface_from_frame": [[0] * 3] * 3}
            for topic, payload in (
                ("cracks", b"\xff{"),
                ("summary", "[]"),
                ("health", "[" * 5000),
                ("cracks", json.dumps(good | {"seq": 900, "crack": good["crack"] | {"paths": [[]]}})),
                ("cracks", json.dumps(good | {"seq": 900, "crack": good["crack"] | {"width_px": float("nan")}})),
                ("previews", json.dumps({"survey": survey["survey"], "keyframe": 0, "jpeg": "AAAA"})),
                ("map", json.dumps({"survey": survey["survey"], "keyframes": [nowhere], "removed": []})),
            ):
                heard.client.publish(f"crackwatch/d/{topic}", payload, qos=1)
            eventually(
                lambda: shown_ids(page) == [crack["id"] for crack in survey["cracks"]] and page.evaluate(MAP_IS_PAINTED)
            )
            expect(page.locator(".row img[src]")).to_have_count(len(survey["cracks"]))
            expect(page.locator("#caveat")).to_be_hidden()
            expect(page.locator("#pause")).to_be_disabled()
