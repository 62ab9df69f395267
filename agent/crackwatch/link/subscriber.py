"""Listens to crackwatch devices."""

import queue
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from pydantic import TypeAdapter

from crackwatch.errors import CrackwatchError
from crackwatch.link.client import Broker, Connection, Listener

_PAYLOAD = TypeAdapter(dict[str, Any])


@contextmanager
def connected(broker: Broker, listener: Listener, topics: list[str]) -> Iterator[Client]:
    """Waits for the first connection, and raises if that fails. The listener's `up` and `down` are not used."""
    outcome: queue.SimpleQueue[Client | str] = queue.SimpleQueue()
    listener = Listener(outcome.put, outcome.put, listener.message, listener.acknowledged)
    with closing(Connection(broker, listener, topics)):
        if isinstance(client := outcome.get(), str):
            raise CrackwatchError(f"the broker {broker} {client}")
        yield client


@contextmanager
def subscribed(broker: Broker, receive: Callable[[str, dict[str, Any]], None]) -> Iterator[Client]:
    """Calls `receive` with each message's last topic level and payload, on another thread."""

    def on_message(received: MQTTMessage) -> None:
        with suppress(ValueError):  # not ours; raising would end paho's thread
            receive(received.topic.rsplit("/", 1)[1], _PAYLOAD.validate_json(received.payload))

    with connected(broker, Listener(message=on_message), ["crackwatch/+/+"]) as client:
        yield client
