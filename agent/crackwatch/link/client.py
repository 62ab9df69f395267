"""A paho client for a broker URL."""

import secrets
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

_KEEP_ALIVE_S = 10


@dataclass(frozen=True)
class Broker:
    url: str = field(repr=False)

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(self.url)
        return parts.hostname or "", parts.port or (8883 if parts.scheme == "mqtts" else 1883)

    def __str__(self) -> str:
        return "{}:{}".format(*self.address)

    def client(self) -> Client:
        """Ready for `loop_start`, which connects in the background and reconnects by itself."""
        parts = urlsplit(self.url)
        client = Client(CallbackAPIVersion.VERSION2, f"crackwatch-{secrets.token_hex(5)}")
        if parts.username:
            client.username_pw_set(unquote(parts.username), parts.password and unquote(parts.password))
        if parts.scheme == "mqtts":
            client.tls_set()
        client.reconnect_delay_set(1, 4)
        client.connect_async(*self.address, _KEEP_ALIVE_S)
        return client
