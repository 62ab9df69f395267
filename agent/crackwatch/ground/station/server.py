"""Starts the ground station: its broker, its subscriber and its page."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ifaddr
from waitress import wasyncore
from waitress.server import create_server

from crackwatch.config import LinkSettings, Settings
from crackwatch.errors import CrackwatchError
from crackwatch.ground.station.credentials import fingerprint, secret
from crackwatch.ground.station.fleet import Fleet
from crackwatch.ground.station.folder_survey import FolderSurvey
from crackwatch.ground.station.journal import Journal
from crackwatch.ground.station.web import create_app
from crackwatch.link.client import Broker
from crackwatch.link.embedded_broker import LOOPBACK, embedded_broker
from crackwatch.survey.store import Store

_USERNAME = "crackwatch"
_EVERYWHERE = "0.0.0.0"


@dataclass(frozen=True)
class Station:
    port: int
    broker: Broker | None
    embedded: bool
    key: str | None  # of the page, where it is open to the field network
    fingerprint: str | None  # of its own broker's certificate, likewise

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}/" + (f"?key={self.key}" if self.key else "")

    def instructions(self) -> str:
        others = [
            ip.ip
            for adapter in ifaddr.get_adapters()
            for ip in adapter.ips
            if isinstance(ip.ip, str) and not ip.ip.startswith("127.")
        ]
        hosts = others if self.key and others else [LOOPBACK]
        lines = [f"The page is at {self.url.replace(LOOPBACK, host)}" for host in hosts]
        if self.broker and self.embedded:
            login = f"{_USERNAME}:{self.broker.password}@" if self.key else ""
            lines += [
                "Put this in the drone's settings" + (", with the address that it can reach:" if hosts[1:] else ":"),
                "",
            ]
            lines += [f"mqtt: mqtt{'s' if self.key else ''}://{login}{host}:{self.broker.port}" for host in hosts]
            lines += ["link:", "  commands: true", *([f"  fingerprint: {self.fingerprint}"] if self.key else [])]
        return "\n".join(lines)


@contextmanager
def station(
    state: Path,
    *,
    port: int = 0,
    broker: Broker | None = None,
    broker_port: int = 0,
    field: bool = False,
    folder: Path | None = None,
    settings: Settings | None = None,
) -> Iterator[Station]:
    """A port of 0 takes any free one. With a `folder` and no `broker`, it only reviews. `settings` are the report's."""
    host, embedded = _EVERYWHERE if field else LOOPBACK, not broker and not folder
    state.mkdir(0o700, parents=True, exist_ok=True)
    key = secret(state / "page-key") if field else None
    identity = state / "broker-identity.pem"
    pin = fingerprint(identity) if field and embedded else None
    with ExitStack() as stack:
        reviewed = FolderSurvey(stack.enter_context(Store.open(folder))) if folder else None
        try:
            listening = stack.enter_context(socket.create_server((host, port)))
        except (OSError, OverflowError) as error:
            raise CrackwatchError(f"the page cannot listen on port {port}; choose another with --port") from error
        if embedded:
            password = secret(state / "broker-password") if field else ""
            url = stack.enter_context(embedded_broker(broker_port, host, password, identity if field else None))
            broker = Broker(url, LinkSettings(protocol="3.1.1", username=_USERNAME, fingerprint=pin))
            broker.password = password
        fleet = None
        if broker:
            journal = stack.enter_context(closing(Journal(state / "heard.db")))
            fleet = stack.enter_context(closing(Fleet(broker, journal)))
        logging.getLogger("waitress").setLevel(logging.ERROR)
        server = create_server(create_app(fleet, reviewed, key, settings), sockets=[listening], threads=12)
        threading.Thread(target=server.run, name="page", daemon=True).start()
        stack.callback(_stop, server)
        yield Station(listening.getsockname()[1], broker, embedded, key, pin)


def _stop(server: Any) -> None:
    """Waitress closes safely only on its own thread."""
    closed = threading.Event()

    def close() -> None:
        wasyncore.close_all(server._map)
        closed.set()

    server.task_dispatcher.shutdown(timeout=1)
    server.trigger.pull_trigger(close)
    closed.wait(2)
