"""Commands from the ground: pause, resume and next element."""

import logging
import re
from collections import deque
from dataclasses import replace
from datetime import datetime, timezone

from crackwatch.model.keyframe import Subject
from crackwatch.survey.payloads import Command

_log = logging.getLogger(__name__)
_STALE_S = 10


def _next_name(element: str | None) -> str:
    name, count = re.subn(
        r"\d+(?=\D*$)", lambda number: str(int(number[0]) + 1).zfill(len(number[0])), element or "", count=1
    )
    return name if count else f"{element or 'element'} 2"


class Controls:
    """The link's thread sets `paused` and `subject`; the feed reads them."""

    def __init__(self, subject: Subject, *, enabled: bool) -> None:
        self.subject, self.enabled, self.paused = subject, enabled, False
        self._obeyed: deque[Command] = deque(maxlen=64)  # QoS 1 may deliver one twice

    def obey(self, payload: bytes) -> None:
        command = Command.model_validate_json(payload)
        if not self.enabled:
            _log.warning("the command %s is ignored: link.commands is off", command.command)
        elif abs((datetime.now(timezone.utc) - command.time).total_seconds()) > _STALE_S:
            _log.warning(
                "the command %s is ignored: its time is over %d s from this clock's", command.command, _STALE_S
            )
        elif command not in self._obeyed:
            self._obeyed.append(command)
            if command.command == "next_element":
                element = command.element or _next_name(self.subject.element)
                self.subject = replace(self.subject, element=element, face=command.face)
            else:
                self.paused = command.command == "pause"
