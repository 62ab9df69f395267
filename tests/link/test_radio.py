"""A radio that drops out, brokers with small limits, and what the ground can do after landing."""

import json
import shutil
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Relay, command, events, eventually, first_arrivals, inbox, running, survey_of

from crackwatch import CrackwatchError
from crackwatch.ground.station.fleet import Fleet
from crackwatch.ground.station.journal import Journal
from crackwatch.link.client import Broker
from crackwatch.link.embedded_broker import embedded_broker
from crackwatch.survey.payloads import CrackEvent
from crackwatch.survey.reduction import within


@pytest.mark.exhaustive
def test_an_old_connection_that_closes_late_does_not_say_lost_but_a_real_loss_does(tmp_path):
    with (
        embedded_broker() as url,
        inbox(url) as heard,
        closing(Relay(Broker(url).port)) as radio,
        running("/dev/video97", tmp_path, mqtt=radio.url),
    ):
        eventually(lambda: heard.states[-1:] == ["blind"])
        radio.silent = True
        eventually(lambda: heard.states[-1] == "lost", 15)
        time.sleep(5)
        old, radio.silent = list(radio.sockets), False
        eventually(lambda: heard.states[-1] == "blind")
        known = len(heard.states)
        time.sleep(5)
        radio.cut(old)
        count = len(heard.on("health"))
        eventually(lambda: len(heard.on("health")) > count + 2)
        assert "lost" not in heard.states[known:]
        radio.silent = True
        eventually(lambda: heard.states[-1] == "lost", 15)


def test_the_agent_puts_a_wrong_status_right(broker_url, tmp_path):
    with inbox(broker_url) as heard, running("/dev/video97", tmp_path, mqtt=broker_url, device="d"):
        eventually(lambda: heard.states[-1:] == ["blind"])
        heard.client.publish("crackwatch/d/status", json.dumps({"state": "lost"}), qos=1, retain=True)
        eventually(lambda: heard.states[-2:] == ["lost", "blind"])


def giant(event, branches=900):
    lines = np.random.default_rng(0).normal(0, 9, (branches, 16, 2)).cumsum(axis=1) + 5000
    return json.dumps(event | {"crack": event["crack"] | {"paths": lines.round(1).tolist()}})


@given(st.integers(2000, 50_000), st.integers(1, 200))
def test_an_event_of_any_size_fits_and_keeps_its_measures(surveyed, limit, branches):
    event = events(surveyed, "cracks")[0]
    small = within(whole := giant(event, branches), limit)
    told = CrackEvent.model_validate_json(small)
    assert len(small) <= limit and told.reduced == (len(whole) > limit)
    assert told.crack.length_mm == event["crack"]["length_mm"] and told.crack.paths


@pytest.mark.parametrize(("limit", "protocol"), [(128_000, "auto"), (8000, "3.1.1"), (8000, "5")])
def test_a_giant_crack_holds_nothing_up(surveyed, mosquitto, tmp_path, limit, protocol):
    out = shutil.copytree(surveyed, tmp_path / "out")
    with closing(sqlite3.connect(out / "survey.db")) as store, store:  # as release 0.1.0 stored it
        first = "(SELECT min(id) FROM events WHERE topic = 'cracks')"
        store.execute(f"UPDATE events SET payload = ? WHERE id = {first}", [giant(events(out, "cracks")[0])])
    (config := tmp_path / "link.yaml").write_text(f"link: {{protocol: '{protocol}', picture_kbit_s: 0}}")
    with inbox(mosquitto.start(f"allow_anonymous true\nmax_packet_size {limit}").url) as heard:
        result = command("publish", out, "--mqtt", mosquitto.url, "--config", config)
        assert result.returncode == 0 and ("KB does not get through" in result.stderr) == (limit < 24_000)
        eventually(lambda: "stopped" in heard.states)
    assert first_arrivals(heard.on("cracks")) == [event["seq"] for event in events(out, "cracks")]


def test_after_landing_publish_fills_the_station_in_under_the_flights_own_name(flight, mosquitto, tmp_path):
    survey = survey_of(flight.video, tmp_path / "out", device="hawk", element="pier 2", face="north", mm_per_px=0.4)
    with closing(Fleet(Broker(mosquitto.start().url), Journal(tmp_path / "heard.db"))) as fleet:
        eventually(lambda: not fleet.fault)
        assert command("publish", tmp_path / "out", "--mqtt", mosquitto.url).returncode == 0
        eventually(lambda: [(each["name"], each["state"]) for each in fleet.headings()] == [("hawk", "stopped")])
        assert sum(fleet.headings()[0]["surveys"][0]["counts"].values()) == len(survey["cracks"])
    told = events(tmp_path / "out", "cracks") + events(tmp_path / "out", "alerts")
    assert {(event["element"], event["face"]) for event in told} == {("pier 2", "north")}


@pytest.mark.lengthy
def test_a_command_is_confirmed_refused_or_said_not_to_have_arrived(mosquitto, tmp_path):
    link = {"device": "d", "element": "pier 1", "face": "north"}

    def subject():
        return [(each["element"], each["face"]) for each in fleet.headings() if each["linked"] and each["health"]]

    with closing(Fleet(Broker(mosquitto.start().url), Journal(tmp_path / "heard.db"))) as fleet:
        with running("/dev/video97", tmp_path / "off", mqtt=mosquitto.url, **link):
            eventually(subject)
            with pytest.raises(CrackwatchError, match=r"link\.commands is off"):
                fleet.command("d", {"command": "pause"})
        with (
            closing(Relay(mosquitto.port)) as radio,
            running("/dev/video97", tmp_path / "on", mqtt=radio.url, link={"commands": True}, **link),
        ):
            eventually(lambda: fleet.headings()[0]["health"]["commands"])
            fleet.command("d", {"command": "next_element"})
            eventually(lambda: subject() == [("pier 2", "north")])
            fleet.command("d", {"command": "next_element", "face": "south"})
            eventually(lambda: subject() == [("pier 3", "south")])
            radio.silent = True
            with pytest.raises(CrackwatchError, match="did not confirm"):
                fleet.command("d", {"command": "pause"})
