"""Commands from the ground: pause, resume and next element."""

import logging
import re
import threading
from collections import deque
from dataclasses import replace
from datetime import datetime, timezone

from crackwatch.model.keyframe import Subject
from crackwatch.survey.payloads import Command

_log = logging.getLogger(__name__)
OBEYED = "obeyed"
_ANSWERS, _STARTING_S = 4, 2


def _next_name(element: str | None) -> str:
    name, count = re.subn(
        r"\d+(?=\D*$)", lambda number: str(int(number[0]) + 1).zfill(len(number[0])), element or "", count=1
    )
    return name if count else f"{element or 'element'} 2"


class Controls:
    """The link's thread sets `paused` and `subject`; the feed reads them."""

    def __init__(self, *, enabled: bool) -> None:
        self.subject, self.enabled, self.paused = Subject(), enabled, False
        self._begun = threading.Event()
        self._heard: deque[tuple[Command, str]] = deque(maxlen=64)  # QoS 1 may deliver one twice

    def begin(self, subject: Subject) -> None:
        self.subject = subject
        self._begun.set()

    @property
    def answers(self) -> dict[str, str]:
        return {command.id: answer for command, answer in list(self._heard)[-_ANSWERS:] if command.id}

    def obey(self, payload: bytes) -> None:
        command = Command.model_validate_json(payload)
        if any(command == earlier for earlier, _ in self._heard):
            return
        if refusal := self._refusal(command):
            _log.warning("the command %s is ignored: %s", command.command, refusal)
        elif command.command == "next_element":
            face = self.subject.face if command.face is None else command.face or None
            self.subject = replace(self.subject, element=command.element or _next_name(self.subject.element), face=face)
        else:
            self.paused = command.command == "pause"
        self._heard.append((command, refusal or OBEYED))

    def _refusal(self, command: Command) -> str | None:
        if not self.enabled:
            return "link.commands is off"
        if abs((datetime.now(timezone.utc) - command.time).total_seconds()) > command.valid_s:
            return f"its time is over {command.valid_s:g} s from the device's clock"
        return None if self._begun.wait(_STARTING_S) else "the device is still starting"  # `begin` would undo it
