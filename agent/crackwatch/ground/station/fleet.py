"""Every device that a broker carries: hears their messages, asks for what was missed, and sends commands."""

import hashlib
import logging
import secrets
import sqlite3
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from pydantic import AwareDatetime, TypeAdapter

from crackwatch.errors import CrackwatchError
from crackwatch.ground.station.journal import Journal
from crackwatch.ground.station.live_survey import CrackChange, LiveSurvey
from crackwatch.link.client import Broker, Connection, Listener
from crackwatch.link.controls import OBEYED
from crackwatch.survey import payloads

_log = logging.getLogger(__name__)
_HEARD: dict[str, type[payloads.Record]] = {
    name: topic.payload for name, topic in payloads.TOPICS.items() if not topic.to_device
} | {"cracks": CrackChange}
_MAX_MESSAGE_BYTES, _MAX_DEVICES, _KEPT_SURVEYS = 4_000_000, 500, 10
_SILENT_S, _ASK_AGAIN_S = 4.0, 2.0
_COMMAND_S, _ANSWER_S = 3.0, 4.5  # a command that is not answered in time can no longer be obeyed
_TWINS_S = 10
_TIME = TypeAdapter(AwareDatetime)


@dataclass
class _Device:
    status: payloads.Status | None = None
    health: payloads.Health | None = None
    heard_at: float = -_SILENT_S
    clock_ahead: timedelta = timedelta()
    surveys: dict[str, LiveSurvey] = field(default_factory=dict)  # the oldest first
    earlier_instance: str | None = None
    twins_at: float = -_TWINS_S  # when an agent was last heard again after another of the same name

    @property
    def silent_s(self) -> float:
        return time.monotonic() - self.heard_at


def _key(message: payloads.OfSurvey) -> str:
    """What makes one message replace another in the journal."""
    if isinstance(message, payloads.MapUpdate):
        return hashlib.sha256(str([each.id for each in message.keyframes] + message.removed).encode()).hexdigest()[:16]
    if isinstance(message, payloads.Summary):
        return ""
    if isinstance(message, payloads.Thumbnail):
        return f"{message.crack_id or f'D{message.defect_id}'}{' large' * message.large}"
    return (
        f"{message.keyframe}{' coarse' * message.coarse}"
        if isinstance(message, payloads.Preview)
        else str(getattr(message, "seq", ""))
    )


class Fleet:
    def __init__(self, broker: Broker, journal: Journal) -> None:
        self._journal, self._devices, self._lock = journal, dict[str, _Device](), threading.RLock()
        self._client: Client | None = None
        self._pictures_asked: set[LiveSurvey] = set()
        self._broker, self.fault = broker, "is being connected to"
        for device, topic, payload in journal.messages():
            self._take(device, topic, payload, stored=True)
        self._closed = threading.Event()
        self._connection = Connection(
            broker, Listener(self._on_up, self._on_down, self._on_message), [f"crackwatch/+/{name}" for name in _HEARD]
        )
        threading.Thread(target=self._ask_for_missing, name="replay", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._connection.close()

    def _on_up(self, client: Client) -> None:
        self._client, self.fault, self._pictures_asked = client, "", set()

    def _on_down(self, why: str) -> None:
        if (fault := f"{self._broker} {why}") != self.fault:
            _log.warning("the broker %s; trying again", fault)
        self._client, self.fault = None, fault

    def _on_message(self, message: MQTTMessage) -> None:
        if message.payload and not self._closed.is_set():
            _, device, topic = message.topic.split("/")
            self._take(device, topic, bytes(message.payload), retained=message.retain and topic != "health")

    def _take(self, name: str, topic: str, payload: bytes, *, stored: bool = False, retained: bool = False) -> None:
        try:
            if len(payload) > _MAX_MESSAGE_BYTES or (name not in self._devices and len(self._devices) >= _MAX_DEVICES):
                raise ValueError("it is past the station's limits")
            message = _HEARD[topic].model_validate_json(payload)
            with self._lock:
                survey_id, key = self._apply(name, topic, message)
                if not stored and not retained:
                    self._devices[name].heard_at = time.monotonic()
                if not stored and topic != "health":
                    with suppress(sqlite3.OperationalError):  # a full disk must not blind the pilot
                        self._journal.note(name, survey_id, topic, key, payload)
        except Exception as error:  # whatever a stranger's message does, it must not end paho's thread
            _log.warning("a message of %r on %s is ignored: %.200s", name, topic, " ".join(str(error).split()))

    def _apply(self, name: str, topic: str, message: payloads.Record) -> tuple[str, str]:
        device = self._devices.setdefault(name, _Device())
        if isinstance(message, payloads.OfSurvey):
            self._survey(name, message.survey).take(topic, message)
            return message.survey, _key(message)
        if isinstance(message, payloads.Status):
            device.status = message
            if message.survey:
                self._survey(name, message.survey)
        elif isinstance(message, payloads.Health):
            if device.health and device.health.instance != message.instance:
                device.twins_at = time.monotonic() if message.instance == device.earlier_instance else device.twins_at
                device.earlier_instance = device.health.instance
            device.health, device.clock_ahead = (
                message,
                _TIME.validate_python(message.time) - datetime.now(timezone.utc),
            )
        return "", ""

    def _survey(self, name: str, survey_id: str) -> LiveSurvey:
        surveys = self._devices[name].surveys
        if survey_id not in surveys:
            surveys[survey_id] = LiveSurvey(name, survey_id)
            if len(surveys) > _KEPT_SURVEYS:
                self._journal.forget(name, surveys.pop(next(iter(surveys))).survey)
        return surveys[survey_id]

    def _ask_for_missing(self) -> None:
        while not self._closed.wait(_ASK_AGAIN_S / 4):
            with self._lock:
                due = [(device, survey) for device in self._devices.values() for survey in device.surveys.values()]
            for device, survey in due:
                if device.health and device.silent_s > _SILENT_S:
                    self._pictures_asked.discard(survey)  # some may be lost before it is back
                    continue
                requests = list(survey.missing()) if time.monotonic() - survey.advanced_at > _ASK_AGAIN_S else []
                if requests:
                    survey.advanced_at = time.monotonic()
                if (
                    survey not in self._pictures_asked
                    and device.status
                    and device.status.survey == survey.survey
                    and device.health
                ):
                    self._pictures_asked.add(survey)
                    requests.append(payloads.ReplayRequest(survey=survey.survey, topic="pictures"))
                for request in requests:
                    self._send(survey.device, "replay", request)

    def _send(self, device: str, topic: str, message: payloads.Record) -> bool:
        if client := self._client:
            client.publish(f"crackwatch/{device}/{topic}", message.model_dump_json(), qos=1)
        return client is not None

    def command(self, name: str, order: dict[str, Any]) -> None:
        device = self._devices.get(name)
        if not device or not device.health or device.silent_s > _SILENT_S:
            raise CrackwatchError("The device is not on the link, so the command was not sent.")
        # By the device's own clock, which may be years out after a boot without a network.
        now, command_id = datetime.now(timezone.utc) + device.clock_ahead, secrets.token_hex(4)
        command = payloads.Command.model_validate(order | {"time": now, "id": command_id, "valid_s": _COMMAND_S})
        if not self._send(name, "commands", command):
            raise CrackwatchError(f"The broker {self.fault}, so the command was not sent.")
        deadline = time.monotonic() + _ANSWER_S
        while not (answer := (device.health.answers or {}).get(command_id)):
            if time.monotonic() > deadline or self._closed.wait(0.02):
                raise CrackwatchError(f"{name} did not confirm the command. Check its state before you go on.")
        if answer != OBEYED:
            raise CrackwatchError(f"{name} refused the command: {answer}.")

    def ask_for_close_up(self, survey: LiveSurvey, key: str) -> None:
        if request := survey.wants_close_up(key):
            self._send(survey.device, "replay", request)

    def survey(self, name: str, survey_id: str) -> LiveSurvey | None:
        return self._devices[name].surveys.get(survey_id) if name in self._devices else None

    def headings(self) -> list[dict[str, Any]]:
        """For each device, its current survey; the earlier ones are listed within it."""
        result = []
        with self._lock:
            for name, device in sorted(self._devices.items()):
                status, surveys = device.status, [survey.heading() for survey in device.surveys.values()]
                current = next(
                    (each for each in surveys if status and each["survey"] == status.survey),
                    surveys[-1] if surveys else None,
                )
                result.append(
                    {
                        "name": name,
                        "state": status and status.state,
                        "element": status and status.element,
                        "face": status and status.face,
                        "was_linked": device.health is not None,
                        "twins": time.monotonic() - device.twins_at < _TWINS_S,
                        "linked": device.silent_s < _SILENT_S,
                        "health": device.health and device.health.model_dump(),
                        "current": current and current["survey"],
                        "surveys": surveys,
                    }
                )
        return result
