"""Without credentials, no other machine or web site reads a survey or sends a command."""

import http.client
import json
import shutil
import socket
from contextlib import closing

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import Relay, command, events, inbox, read_survey

from crackwatch import CrackwatchError
from crackwatch.ground.station.live_survey import CrackChange, LiveSurvey
from crackwatch.ground.station.server import station

JSON = {"Content-Type": "application/json"}


def ask(ground, path, body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", ground.port)
    connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
    return connection.getresponse()


def test_by_default_only_this_computers_own_page_gets_in(surveyed, tmp_path):
    with station(tmp_path, folder=shutil.copytree(surveyed, tmp_path / "out")) as ground:
        verdict = {"op": "review", "findings": ["crack-1"], "verdict": "rejected"}
        assert ask(ground, "/api/state", Host="rebound.example").status == 403
        assert ask(ground, "/api/edit", verdict, Origin="http://other.example", **JSON).status == 403
        assert ask(ground, "/api/edit", verdict, **{"Content-Type": "text/plain"}).status == 415
        assert ask(ground, "/api/edit", verdict | {"gauge": "wide"}, **JSON).status == 409
        assert ask(ground, "/api/edit", verdict | {"findings": ["crack-999"]}, **JSON).status == 409
        assert [each["review"]["verdict"] for each in json.load(ask(ground, "/api/state"))["changes"]["findings"]] == [
            None
        ] * 4
        assert ask(ground, "/api/photo/1").headers["Cross-Origin-Resource-Policy"] == "same-origin"
    with station(tmp_path) as ground:
        for port in (ground.port, ground.broker.port):
            with socket.socket() as probe:
                assert probe.connect_ex(("127.0.0.2", port)) != 0  # it would answer if bound to every address


def test_in_the_field_page_and_broker_need_their_credentials(surveyed, tmp_path):
    with station(tmp_path, field=True) as ground:
        for path, body in (
            ("/", None),
            ("/api/state", None),
            ("/?key=guess", None),
            ("/api/command?device=d", {"command": "pause"}),
        ):
            assert ask(ground, path, body, **JSON).status == 403
        cookie = ask(ground, f"/?key={ground.key}").headers["Set-Cookie"].split(";")[0]
        printed = yaml.safe_load(ground.instructions().split("\n\n")[1])
        url, pin = f"mqtts://crackwatch:{ground.broker.password}@{ground.broker}", printed["link"]["fingerprint"]
        assert printed["mqtt"].split("@")[0] == url.split("@")[0]
        for wrong, link, why in (
            (f"mqtts://{ground.broker}", {"fingerprint": pin}, "the broker"),
            (f"mqtts://crackwatch:guess@{ground.broker}", {"fingerprint": pin}, "the broker"),
            (url, {"fingerprint": "ab" * 32}, "not the one in link.fingerprint"),
            (url, {}, "certificate verify failed"),
            (url.replace("mqtts", "mqtt"), {}, "does it expect TLS"),
        ):
            with pytest.raises(CrackwatchError, match=why), inbox(wrong, **link):
                pass
        with closing(Relay(ground.broker.port)) as radio:
            through = url.replace(str(ground.broker), radio.url.removeprefix("mqtt://"))
            (config := tmp_path / "drone.yaml").write_text(yaml.safe_dump(printed | {"mqtt": through}))
            assert command("publish", shutil.copytree(surveyed, tmp_path / "out"), "--config", config).returncode == 0
        assert len(radio.carried) > 5000 and ground.broker.password.encode() not in radio.carried
        (device,) = json.load(ask(ground, "/api/state", Cookie=cookie))["devices"]
        assert sum(device["surveys"][0]["counts"].values()) == 4
    with station(tmp_path, field=True) as again:
        assert (again.key, again.broker.password, again.fingerprint) == (ground.key, ground.broker.password, pin)
    assert all((tmp_path / name).stat().st_mode & 0o077 == 0 for name in ("page-key", "broker-identity.pem"))


@given(st.data())
def test_events_in_any_order_with_repeats_give_the_survey(surveyed, data):
    told, survey = events(surveyed, "cracks"), LiveSurvey("d", "s")
    gone = told[-1] | {"seq": len(told) + 1, "event": "retracted"}
    for event in data.draw(st.permutations([*told, gone, *told[::3]])):
        survey.take("cracks", CrackChange.model_validate(event))
    shown = {crack["order"]: crack["length"] for crack in survey.changes(0)["findings"]}
    expected = {
        crack["id"]: crack["length_mm"]
        for crack in read_survey(surveyed)["cracks"]
        if crack["id"] != gone["crack"]["id"]
    }
    assert shown == pytest.approx(expected, rel=0.021) and not list(survey.missing())
