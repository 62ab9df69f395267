"""Tells systemd how the service is doing. Outside systemd, nothing happens."""

import os
import socket
import time
from contextlib import suppress

_PING_EVERY_S = 1.0
_SLOW_STEP_S = 1800


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, suppress(OSError):
            channel.sendto(state.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)


def allow_slow_start() -> None:
    notify(f"EXTEND_TIMEOUT_USEC={_SLOW_STEP_S * 10**6}")


class Watchdog:
    """Feed it from the loop itself, so that a stuck loop is restarted."""

    def __init__(self) -> None:
        notify("READY=1")
        self._due = time.monotonic()

    def feed(self) -> None:
        if (now := time.monotonic()) >= self._due:
            self._due = now + _PING_EVERY_S
            notify("WATCHDOG=1")
