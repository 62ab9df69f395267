"""An MQTT broker inside this process."""

import asyncio
import hmac
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from amqtt.broker import Broker
from amqtt.errors import BrokerError
from amqtt.plugins.base import BaseAuthPlugin

from crackwatch.errors import CrackwatchError

LOOPBACK = "127.0.0.1"


class PasswordCheck(BaseAuthPlugin):  # type: ignore[misc]
    @dataclass
    class Config:
        password: str = ""

    async def authenticate(self, *, session: Any) -> bool:
        expected: str = self.config.password
        return not expected or hmac.compare_digest((session.password or "").encode(), expected.encode())


class _Broker(Broker):  # type: ignore[misc]
    """amqtt keeps a dead connection open for ever, and gives out its will whenever it does close."""

    async def _delete_session(self, client_id: str) -> None:
        session, handler = self._sessions.get(client_id, (None, None))
        await super()._delete_session(client_id)
        if handler:  # the client is back on a new connection
            session.will_flag = False
            await handler.handle_connection_closed()

    async def _initialize_client_session(self, *arguments: Any) -> Any:
        handler, session = await super()._initialize_client_session(*arguments)
        session.keep_alive *= 1.5  # as MQTT allows
        handler.handle_read_timeout = lambda: asyncio.ensure_future(handler.handle_connection_closed())
        return handler, session


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


@contextmanager
def embedded_broker(
    port: int = 0, host: str = LOOPBACK, password: str = "", identity: Path | None = None
) -> Iterator[str]:
    """Gives the broker's URL on loopback. Port 0 takes any free one. `identity` holds a certificate and its key."""
    for name in ("amqtt", "transitions"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    port = port or free_port()
    tls = {"ssl": True, "certfile": str(identity), "keyfile": str(identity)} if identity else {}
    config = {
        "listeners": {"default": {"type": "tcp", "bind": f"{host}:{port}", **tls}},
        "plugins": {f"{__name__}.{PasswordCheck.__name__}": {"password": password}},
    }

    async def start() -> Any:
        broker = _Broker(config)
        try:
            await broker.start()
        except BrokerError as error:
            raise CrackwatchError(
                f"the broker cannot listen on port {port}; if one runs there already, give it with --mqtt"
            ) from error
        return broker

    loop = asyncio.new_event_loop()
    loop.set_exception_handler(lambda *_: None)  # amqtt raises there when a client's packet is malformed
    thread = threading.Thread(target=loop.run_forever, name="broker", daemon=True)
    thread.start()
    try:
        broker = asyncio.run_coroutine_threadsafe(start(), loop).result()
        try:
            yield f"mqtt{'s' if identity else ''}://{LOOPBACK}:{port}"
        finally:
            asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
