"""Listens to crackwatch devices."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from paho.mqtt.client import MQTTMessage

from crackwatch.errors import CrackwatchError
from crackwatch.link.client import Broker

_CONNECT_S = 10


@contextmanager
def subscribed(url: str, receive: Callable[[str, dict[str, Any]], None], device: str = "+") -> Iterator[None]:
    """Calls `receive` with each message's last topic level and payload, on another thread."""

    def on_message(_client: object, _data: object, received: MQTTMessage) -> None:
        try:
            payload = json.loads(received.payload)
        except ValueError:
            return  # not ours; raising would end paho's thread
        receive(received.topic.rsplit("/", 1)[1], payload)

    ready = threading.Event()
    client = Broker(url).client()

    def on_connect(*_: object) -> None:
        client.subscribe(f"crackwatch/{device}/+", qos=1)

    client.on_connect = on_connect
    client.on_subscribe = lambda *_: ready.set()
    client.on_message = on_message
    client.loop_start()
    try:
        if not ready.wait(_CONNECT_S):
            raise CrackwatchError(f"the broker {Broker(url)} did not answer")
        yield
    finally:
        client.disconnect()
        client.loop_stop()
