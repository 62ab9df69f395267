"""The live page in a real browser."""

import json
import re
from contextlib import closing, contextmanager

import pytest
from pages import MARKUP, listed, open_pane
from playwright.sync_api import expect
from support import Relay, events, eventually, inbox, read_survey, running

from crackwatch.ground.station.server import station
from crackwatch.link.client import Broker

pytestmark = pytest.mark.browser
PAINTED_SHARE = """() => {
    const image = document.getElementById("mosaic"), context = new OffscreenCanvas(64, 64).getContext("2d");
    if (image) context.drawImage(image, 0, 0, 64, 64);
    const { data } = context.getImageData(0, 0, 64, 64);
    return data.filter((value, index) => index % 4 === 1 && value > 100).length / 4096;
}"""


def field_link(ground, port=None):
    url = f"mqtts://crackwatch:{ground.broker.password}@127.0.0.1:{port or ground.broker.port}"
    return {"mqtt": url, "link": {"commands": True, "fingerprint": ground.fingerprint}}


@pytest.mark.lengthy
@pytest.mark.exhaustive
def test_a_flight_over_two_elements_through_the_field_broker(long_flight, page, tmp_path):
    out, settings = tmp_path / "out", {"realtime": True, "device": "<b>drone", "element": MARKUP, "mm_per_px": 0.5}
    with station(tmp_path / "state", field=True) as ground:
        page.goto(ground.url)
        expect(page.locator("#waiting")).to_be_visible()
        with running(long_flight.video, out, alerts=[{"name": "any"}], **settings, **field_link(ground)) as agent:
            expect(page.locator("#alarm")).to_contain_text(re.compile(r"<b>drone, =1.*: Crack \d is any"))
            page.click("#alarm-text")
            expect(page.locator("#size")).to_contain_text("mm long")
            page.wait_for_function("picture.naturalWidth > 300")
            page.reload()
            expect(page.locator("#link")).to_contain_text(MARKUP)
            page.click("#pause")
            expect(page.locator("#notice")).to_contain_text("confirmed")
            expect(page.locator("#state")).to_have_text("paused")
            page.click("#next")
            page.fill("[name=element]", "pier 2")
            page.click("#go")
            page.click("#resume")
            expect(page.locator("#state")).to_have_text("running")
            agent.result()
        expect(page.locator("#state")).to_have_text("stopped")
    survey = read_survey(out)
    names = {segment["id"]: segment["element"] for segment in survey["segments"]}
    with station(tmp_path / "state", port=ground.port, field=True):  # restarted, with the drone gone
        page.reload()
        for name in (MARKUP, "pier 2"):
            page.select_option("#elements", f"={name}")
            own = [f"crack-{each['id']}" for each in survey["cracks"] if names[each["segment"]] == name]
            expect(page.locator("#total")).to_have_text(str(len(own)))
            assert own and listed(page) == own[::-1] and name in page.inner_text(".row >> nth=0")
            eventually(lambda: page.evaluate(PAINTED_SHARE) > 0.5)


def test_a_late_station_asks_for_what_it_missed_and_shrugs_off_nonsense(out, mosquitto, page, tmp_path):
    survey = read_survey(out)
    with inbox(mosquitto.start().url) as heard, running("/dev/video97", out, mqtt=mosquitto.url, device="d"):
        eventually(lambda: len(heard.on("previews")) >= len(survey["keyframes"]))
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
            eventually(lambda: len(listed(page)) == len(survey["cracks"]) and page.evaluate(PAINTED_SHARE) > 0.8)
            expect(page.locator(".row img[src]")).to_have_count(len(survey["cracks"]))
            expect(page.locator("#warnings")).to_be_empty()
            expect(page.locator("#pause")).to_be_disabled()


@contextmanager
def drones(tmp_path, surveyed):
    """A station, and a function that sends a device's next crack or any other message."""
    template, seqs = events(surveyed, "cracks")[0], {}
    health = {
        "fps": 30,
        "frames": 1,
        "dropped_frames": 0,
        "latency_s": 0,
        "backend": "",
        "disk_free_mb": 9,
        "temperature_c": None,
        "outbox": 0,
        "commands": True,
    }
    with station(tmp_path / "state") as ground, inbox(f"mqtt://{ground.broker}") as heard:

        def send(device, topic, survey="s", **fields):
            seq = seqs[device, survey, topic] = seqs.get((device, survey, topic), 0) + 1
            usual = {"cracks": template | {"crack": template["crack"] | {"id": seq}}, "health": health}.get(topic, {})
            payload = usual | {"survey": survey, "seq": seq} | fields
            heard.client.publish(f"crackwatch/{device}/{topic}", json.dumps(payload), qos=1).wait_for_publish()

        yield ground, send


@pytest.mark.parametrize("page", ["phone", "sideways"], indirect=True)
def test_a_phone_shows_map_list_alerts_and_both_drones_and_keeps_the_chosen_crack(page, surveyed, tmp_path):
    with drones(tmp_path, surveyed) as (ground, send):
        for device in ("hawk", "kite", "hawk", "hawk"):
            send(device, "cracks")
        send("hawk", "alerts", kind="crack", text="Crack 2 is wide", crack_id=2, time="2027-01-02T03:04:05Z")
        page.goto(ground.url)
        for tab in ("text=hawk ·", "text=kite ·"):
            expect(page.locator(tab)).to_be_in_viewport(ratio=1)
        assert (
            page.locator("#map").bounding_box()["height"] > 200
            and page.locator("#findings").bounding_box()["height"] > 150
        )
        open_pane(page, "alerts")
        expect(page.locator("#alerts")).to_contain_text("12:04:05")  # in Tokyo
        page.tap("#alerts button")
        expect(page.locator("#title")).to_contain_text("Crack 2")
        open_pane(page, "list")
        for _ in range(12):
            send("hawk", "cracks")
        expect(page.locator("#total")).to_have_text("15")
        expect(page.locator(".row[aria-selected=true]")).to_be_in_viewport(ratio=0.9)


def test_warnings_last_as_long_as_their_cause_and_a_new_flight_is_followed_or_offered(page, surveyed, tmp_path):
    with drones(tmp_path, surveyed) as (ground, send):
        send("old", "cracks", element="pier 1")
        send("old", "status", state="stopped")
        page.goto(ground.url)
        expect(page.locator("#name")).to_have_text("old")

        def fly(*devices, until, **fields):
            def beat():
                for device in devices:
                    send(device, "health", **fields)
                page.wait_for_timeout(200)
                return until()

            eventually(beat)

        for device in ("hawk", "kite"):
            send(device, "status", state="running")
        fly("hawk", "kite", until=lambda: page.inner_text("#name") == "hawk")
        send("kite", "status", state="lost")
        fly("hawk", until=lambda: "kite: the link is lost" in page.inner_text("#warnings"))
        send("hawk", "alerts", kind="blur", text="The picture is blurred.")
        fly("hawk", until=page.locator("#alarm").is_visible)
        assert "kite: the link is lost" in page.inner_text("#warnings")
        send("kite", "status", state="running")
        fly("hawk", "kite", until=lambda: not page.inner_text("#warnings"))

        page.click("#pause")  # nobody obeys it
        fly("hawk", "kite", until=lambda: "did not confirm" in page.inner_text("#notice"))

        send("hawk", "cracks", element="pier 7", time="2027-01-01T20:00:00Z")
        send("hawk", "status", "t", state="running")
        fly("hawk", "kite", until=page.locator("#surveys").is_visible)
        assert "pier 7 · Jan 2, 2027" in page.inner_text("#surveys") and page.inner_text("#total") == "0"
        page.select_option("#surveys", "s")
        fly("hawk", "kite", until=page.locator("#offer").is_visible)
        assert page.inner_text("#state").lower() == "earlier survey"
        for instance in "aba":
            send("hawk", "health", instance=instance)
        expect(page.locator("#warnings")).to_contain_text("Two drones are called hawk")


@pytest.mark.lengthy
def test_at_64_kbit_s_a_coarse_map_of_everything_comes_first(out, mosquitto, page, tmp_path):
    count = len(read_survey(out)["keyframes"])
    with (
        station(tmp_path / "state", broker=Broker(mosquitto.start().url)) as ground,
        inbox(mosquitto.url) as heard,
        closing(Relay(mosquitto.port, 8000)) as radio,
        running("/dev/video97", out, mqtt=radio.url),
    ):
        page.goto(ground.url)
        eventually(lambda: page.evaluate(PAINTED_SHARE) > 0.9)
        eventually(lambda: heard.on("thumbnails"))
    before = [
        payload for topic, payload in heard[: [topic for topic, _ in heard].index("thumbnails")] if topic == "previews"
    ]
    assert (
        len({each["keyframe"] for each in before}) == count
        and sum(len(each["jpeg"]) for each in before[:count]) < 1500 * count
    )
