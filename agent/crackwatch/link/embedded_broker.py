"""An MQTT broker inside this process."""

import asyncio
import hmac
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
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


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


@contextmanager
def embedded_broker(port: int = 0, host: str = LOOPBACK, password: str = "") -> Iterator[str]:
    """Gives the broker's URL on loopback. Port 0 takes any free one."""
    for name in ("amqtt", "transitions"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    port = port or free_port()
    config = {
        "listeners": {"default": {"type": "tcp", "bind": f"{host}:{port}"}},
        "plugins": {f"{__name__}.{PasswordCheck.__name__}": {"password": password}},
    }

    async def start() -> Any:
        broker = Broker(config)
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
            yield f"mqtt://{LOOPBACK}:{port}"
        finally:
            asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
