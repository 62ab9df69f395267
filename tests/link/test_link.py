"""Nothing is lost when the link fails."""

import json
import shutil
import time
from contextlib import closing
from datetime import datetime, timedelta, timezone

import jsonschema
import pytest
import trustme
import yaml
from support import (
    ROOT,
    Relay,
    assert_replay_gives,
    command,
    events,
    eventually,
    first_arrivals,
    inbox,
    read_survey,
    running,
    stored,
)

from crackwatch.link.asyncapi import description
from crackwatch.survey.payloads import TOPICS


def assert_all_arrived_in_order(messages, folder):
    survey = read_survey(folder)
    own = [message for message in messages if message["survey"] == survey["survey"]]
    assert first_arrivals(own) == list(range(1, len(events(folder, "cracks")) + 1))
    assert_replay_gives(own, survey)


def order(heard, name, age_s=0, retain=False, **fields):
    payload = {"command": name, "time": (datetime.now(timezone.utc) - timedelta(seconds=age_s)).isoformat(), **fields}
    heard.client.publish("crackwatch/d/commands", json.dumps(payload), qos=1, retain=retain).wait_for_publish()


@pytest.mark.lengthy
def test_a_broker_that_is_late_and_then_restarts(long_flight, mosquitto, tmp_path):
    # A lasting session, since a subscriber that is away misses what a broker has acknowledged.
    lasting = f"allow_anonymous true\npersistence true\npersistence_location {tmp_path}/"
    mosquitto.start(lasting).enrol_listener()
    mosquitto.stop(gently=True)
    with running(long_flight.video, out := tmp_path / "out", mqtt=mosquitto.url, realtime=True) as agent:
        eventually(lambda: stored(out, "cracks"))
        with inbox(mosquitto.start(lasting).url) as heard:
            eventually(lambda: heard.on("summary"))
        mosquitto.stop(gently=True)
        before = len(stored(out, "cracks"))
        eventually(lambda: len(stored(out, "cracks")) > before)
        mosquitto.start(lasting)
        agent.result()
    assert_all_arrived_in_order(mosquitto.kept_for_listener(), out)


@pytest.mark.lengthy
def test_a_broker_that_stops_answering(long_flight, mosquitto, tmp_path):
    with inbox(mosquitto.start().url) as heard, closing(Relay(mosquitto.port)) as radio:
        with running(long_flight.video, tmp_path / "out", mqtt=radio.url, realtime=True) as agent:
            eventually(lambda: heard.on("cracks"))
            radio.silent, known = True, len(radio.sockets)
            eventually(lambda: len(radio.sockets) > known or agent.done())  # it has given that connection up
            eventually(lambda: len(stored(tmp_path / "out", "cracks")) > len(heard.on("cracks")))
            radio.silent = False
            agent.result()
        if heard.states[-1] != "stopped":  # the flight ended before the link was back
            assert command("run", long_flight.video, "--out", tmp_path / "out", "--mqtt", radio.url).returncode == 0
        eventually(lambda: heard.states[-1] == "stopped")
    assert_all_arrived_in_order(heard.on("cracks"), tmp_path / "out")


def test_an_earlier_surveys_messages_go_first_and_can_be_replayed(flight, surveyed, mosquitto, tmp_path):
    shutil.copytree(surveyed, tmp_path / "never-meant-for-this-broker")
    result = command("run", flight.video, "--out", tmp_path / "first", "--mqtt", mosquitto.url, "--device", "d")
    assert result.returncode == 0 and "safe on disk" in result.stderr
    first = read_survey(tmp_path / "first")["survey"]
    with (
        inbox(mosquitto.start().url) as heard,
        running("/dev/video97", tmp_path / "second", mqtt=mosquitto.url, device="d"),
    ):
        eventually(lambda: len(heard.on("summary")) == 2)
        assert heard.on("summary")[0]["survey"] == first != heard.on("summary")[1]["survey"]
        assert {message["survey"] for message in heard.on("cracks")} == {first}
        assert_all_arrived_in_order(sent := heard.on("cracks"), tmp_path / "first")
        for request in ("nonsense", json.dumps({"survey": first, "from_seq": 2, "to_seq": 3})):
            heard.client.publish("crackwatch/d/replay", request, qos=1)
        eventually(lambda: len(heard.on("cracks")) == len(sent) + 2)
        assert heard.on("cracks")[-2:] == sent[1:3]


def test_publish_sends_a_stored_survey_as_the_description_says(surveyed, broker_url, tmp_path):
    out = shutil.copytree(surveyed, tmp_path / "out")
    with inbox(broker_url) as heard:
        assert command("publish", out, "--mqtt", broker_url, "--device", "d").returncode == 0
        eventually(lambda: len(heard.on("previews")) == len(read_survey(out)["keyframes"]))
        with running("/dev/video97", out, mqtt=broker_url, device="d"):
            eventually(lambda: heard.on("health") and "blind" in heard.states)
    assert_all_arrived_in_order(heard.on("cracks"), out)
    assert {message["crack_id"] for message in heard.on("thumbnails")} == {
        crack["id"] for crack in read_survey(out)["cracks"]
    }
    assert {topic for topic, _ in heard} == set(TOPICS) - {"commands", "replay", "defects"}
    described = yaml.safe_load((ROOT / "docs/asyncapi.yaml").read_text("utf-8"))
    for topic, payload in heard:
        validator = jsonschema.Draft202012Validator(
            described | described["channels"][topic]["messages"][topic]["payload"]
        )
        validator.validate(payload)
        assert not validator.is_valid(payload | {"format": 2})


def test_the_description_in_the_docs_is_current():
    described = yaml.safe_load((ROOT / "docs/asyncapi.yaml").read_text("utf-8"))
    assert described["channels"] == description()["channels"]
    assert {name: set(schema["properties"]) for name, schema in described["components"]["schemas"].items()} == {
        name: set(schema["properties"]) for name, schema in description()["components"]["schemas"].items()
    }


@pytest.mark.lengthy
def test_the_ground_configuration_keeps_each_device_to_its_own_topics(surveyed, mosquitto, need, tmp_path, monkeypatch):
    users = {"station": "open sesame", "d": "hunter2"}
    mosquitto.start_as_deployed(need("mosquitto_passwd"), users)
    out = shutil.copytree(surveyed, tmp_path / "out")
    (tmp_path / "password").write_text("\ufeffhunter2\r\n", "utf-8")
    (config := tmp_path / "link.yaml").write_text(
        f"mqtt: {mosquitto.url}\nlink: {{username: d, password_file: password}}"
    )
    monkeypatch.setenv("CRACKWATCH_MQTT_PASSWORD", users["station"])
    with inbox(mosquitto.url, username="station") as heard:
        denied = command("publish", out, "--config", config, "--device", "other")
        assert denied.returncode == 1 and "denies publishing on crackwatch/other/" in denied.stderr
        assert heard == []
        assert command("publish", out, "--config", config, "--device", "d").returncode == 0
        eventually(lambda: heard.on("thumbnails"))
    assert_all_arrived_in_order(heard.on("cracks"), out)
    wrong = command("publish", out, "--mqtt", mosquitto.url.replace("//", "//d:guess-me@"))
    assert wrong.returncode == 1 and "Not authorized" in wrong.stderr and "guess-me" not in wrong.stderr
    checks = [command("doctor", "--config", config, "--device", device).stdout for device in ("d", "other")]
    assert ["ok      broker" in text for text in checks] == [True, False]


@pytest.mark.lengthy
def test_tls_verifies_both_ends(surveyed, mosquitto, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "stranger.pem")
    for name, host in (("server", "127.0.0.1"), ("client", "drone")):
        authority.issue_cert(host).private_key_and_cert_chain_pem.write_to_path(tmp_path / f"{name}.pem")
    server = tmp_path / "server.pem"
    mosquitto.start(f"allow_anonymous true\ncafile {ca}\ncertfile {server}\nkeyfile {server}\nrequire_certificate true")
    out = shutil.copytree(surveyed, tmp_path / "out")

    def publish(link):
        (tmp_path / "tls.yaml").write_text(f"mqtt: {mosquitto.url.replace('mqtt', 'mqtts')}\nlink: {{{link}}}")
        return command("publish", out, "--config", tmp_path / "tls.yaml")

    assert publish("ca_file: ca.pem, cert_file: client.pem").returncode == 0
    assert "certificate verify failed" in publish("ca_file: stranger.pem, cert_file: client.pem").stderr
    assert publish("ca_file: ca.pem").returncode == 1


@pytest.mark.lengthy
def test_commands_are_obeyed_only_when_fresh_and_switched_on(long_flight, mosquitto, tmp_path):
    link = {"mqtt": mosquitto.start().url, "device": "d", "element": "pier 09", "realtime": True}

    def settled(heard):
        count = len(heard.on("health"))
        eventually(lambda: len(heard.on("health")) >= count + 2)
        return heard.states

    with inbox(mosquitto.url) as heard:
        with running(long_flight.video, tmp_path / "off", **link):
            eventually(lambda: "running" in heard.states)
            order(heard, "pause", retain=True)
            assert "paused" not in settled(heard)
        eventually(lambda: heard.states[-1] == "stopped")
        with running(long_flight.video, tmp_path / "on", link={"commands": True}, mm_per_px=0.4, **link):
            eventually(lambda: heard.states[-1] == "running")
            order(heard, "pause", age_s=60)
            order(heard, "pause", retain=True)
            order(heard, "self_destruct")
            assert "paused" not in settled(heard)
            order(heard, "pause")
            eventually(lambda: heard.states[-1] == "paused")
            settled(heard)
            summaries = events(tmp_path / "on", "summary")
            settled(heard)
            assert events(tmp_path / "on", "summary") == summaries
            order(heard, "next_element")
            order(heard, "resume")
            eventually(lambda: heard.on("summary")[-1]["segments"] == 2)
        eventually(lambda: heard.states[-1] == "stopped")
        with running(long_flight.video, tmp_path / "on", **link):
            eventually(lambda: heard.states[-1] == "running")
            assert heard.on("status")[-1]["element"] == "pier 10"
    named = [(segment["element"], segment["scale_from"]) for segment in read_survey(tmp_path / "on")["segments"]]
    assert named[:2] == [("pier 09", "setting"), ("pier 10", "assumed")]


def test_pictures_keep_to_their_budget_and_follow_the_cracks(surveyed, mosquitto, tmp_path):
    out = shutil.copytree(surveyed, tmp_path / "out")
    with inbox(mosquitto.start().url) as heard:
        began = time.monotonic()
        with running("/dev/video97", out, mqtt=mosquitto.url, link={"picture_kbit_s": 64}):
            eventually(lambda: len(heard.on("previews")) >= 2)
            elapsed_s, got = time.monotonic() - began, list(heard)
    pictures = [index for index, (topic, _) in enumerate(got) if topic in {"map", "thumbnails", "previews"}]
    sizes = [len(json.dumps(got[index][1], separators=(",", ":"))) for index in pictures]
    assert max(sizes) < 5000 and sum(sizes[:-1]) < 8000 * elapsed_s
    assert max(index for index, (topic, _) in enumerate(got) if topic == "cracks") < pictures[0]
