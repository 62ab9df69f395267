"""A connection to a broker that comes back by itself, in MQTT 5 where the broker speaks it."""

import hashlib
import os
import secrets
import ssl
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.subscribeoptions import SubscribeOptions

from crackwatch.config import LinkSettings
from crackwatch.errors import CrackwatchError

PASSWORD_VARIABLE = "CRACKWATCH_MQTT_PASSWORD"
_KEEP_ALIVE_S = 6
_RETRY_S = 0.5
_ANSWERED = "answered"
_PROTOCOLS = {"5": MQTTProtocolVersion.MQTTv5, "3.1.1": MQTTProtocolVersion.MQTTv311}


class Broker:
    """Where a broker is and how to log in. Printing it shows the address alone."""

    def __init__(self, url: str, settings: LinkSettings | None = None) -> None:
        parts, settings = urlsplit(url), settings or LinkSettings()
        self.host, self.port = parts.hostname or "", parts.port or (8883 if parts.scheme == "mqtts" else 1883)
        self.protocols = [version for name, version in _PROTOCOLS.items() if settings.protocol in {"auto", name}]
        self.username = unquote(parts.username) if parts.username else settings.username
        self.password = unquote(parts.password) if parts.password else _password(settings)
        if parts.scheme != "mqtts" and (settings.ca_file or settings.cert_file or settings.fingerprint):
            raise CrackwatchError(
                "link.ca_file, link.cert_file and link.fingerprint need an mqtts:// URL; this one is not encrypted"
            )
        self.tls = _tls(settings) if parts.scheme == "mqtts" else None

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def _password(settings: LinkSettings) -> str | None:
    if not settings.password_file:
        return os.environ.get(PASSWORD_VARIABLE)
    try:
        return settings.password_file.read_text("utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise CrackwatchError(f"cannot read link.password_file {settings.password_file}: {error.strerror}") from error
    except UnicodeDecodeError:
        raise CrackwatchError(f"{settings.password_file} is not UTF-8 text; save it as UTF-8") from None


def _pin(context: ssl.SSLContext, fingerprint: str) -> None:
    """The certificate itself is known, so its names and dates do not matter: a Jetson's clock may be years out."""

    class Pinned(ssl.SSLSocket):
        def do_handshake(self, block: bool = False) -> None:
            super().do_handshake(block)
            if hashlib.sha256(self.getpeercert(binary_form=True) or b"").hexdigest() != fingerprint:
                self.close()
                raise OSError("its certificate is not the one in link.fingerprint")

    context.check_hostname, context.verify_mode, context.sslsocket_class = False, ssl.CERT_NONE, Pinned


def _tls(settings: LinkSettings) -> ssl.SSLContext:
    key = "link.ca_file"
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            key = "link.cert_file and link.key_file"
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")  # never a prompt
    except OSError as error:
        raise CrackwatchError(f"cannot use {key}: {error.strerror}") from error
    if settings.fingerprint:
        _pin(context, settings.fingerprint)
    return context


def _ignore(*_: object) -> None:
    pass


@dataclass(frozen=True)
class Listener:
    """These are called on other threads, and must neither wait nor raise."""

    up: Callable[[Client], None] = _ignore  # each connection has a new client, with nothing queued in it
    down: Callable[[str], None] = _ignore  # why
    message: Callable[[MQTTMessage], None] = _ignore
    acknowledged: Callable[[int, str | None], None] = _ignore  # message id, and the reason if it was denied


class Connection:
    def __init__(
        self, broker: Broker, listener: Listener, topics: Sequence[str] = (), will: Callable[[Client], None] = _ignore
    ) -> None:
        self._broker, self._listener, self._topics, self._will = broker, listener, topics, will
        self._id = f"crackwatch-{secrets.token_hex(5)}"  # kept, so that the broker ends a half-dead connection
        self._closed, self._ended = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="mqtt", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._ended.set()
        self._thread.join(0.3)  # on a dead link, the goodbye cannot be sent

    def _run(self) -> None:
        while not self._closed.is_set():
            protocol, why = self._broker.protocols[0], None
            if len(self._broker.protocols) > 1 and (why := self._session(protocol, probe=True)) != _ANSWERED:
                protocol = self._broker.protocols[1]
            if why in {None, _ANSWERED}:
                why = self._session(protocol) or "closed the connection; does it expect TLS, or a certificate?"
            if why and not self._closed.is_set():
                self._listener.down(why)
            self._closed.wait(_RETRY_S)

    def _session(self, protocol: MQTTProtocolVersion, *, probe: bool = False) -> str | None:
        """Lasts as long as one connection, and says why that ended; None if the broker would not speak `protocol`.

        A `probe` only asks whether it does. It has no will and no login: with those, some 3.1.1 brokers hang.
        """
        broker, why, ended = self._broker, None, threading.Event()
        client = Client(CallbackAPIVersion.VERSION2, self._id, protocol=protocol, reconnect_on_failure=False)

        def on_connect(_client: Client, _data: object, _flags: object, reason: Any, _properties: object) -> None:
            nonlocal why
            if reason.is_failure or probe:
                answer = _ANSWERED if probe else f"refused the connection ({reason})"
                why = None if reason == "Unsupported protocol version" else answer
                ended.set()
                return
            why = "cannot be reached (the connection was lost)"
            if not self._topics:
                self._listener.up(client)
            elif protocol == MQTTProtocolVersion.MQTTv5:
                client.subscribe([(topic, SubscribeOptions(qos=1, retainAsPublished=True)) for topic in self._topics])
            else:
                client.subscribe([(topic, 1) for topic in self._topics])

        def on_disconnect(_client: Client, _data: object, _flags: object, reason: Any, _properties: object) -> None:
            nonlocal why
            if reason == "Keep alive timeout":
                why = "cannot be reached (it does not answer)"
            ended.set()

        client.on_connect, client.on_disconnect = on_connect, on_disconnect
        client.on_subscribe = lambda *_: self._listener.up(client)
        client.on_message = lambda _client, _data, message: self._listener.message(message)
        client.on_publish = lambda _client, _data, mid, reason, _properties: self._listener.acknowledged(
            mid, str(reason) if reason.is_failure else None
        )
        if broker.username and not probe:
            client.username_pw_set(broker.username, broker.password)
        if broker.tls:
            client.tls_set_context(broker.tls)
        if not probe:
            self._will(client)
        self._ended = ended
        try:
            client.connect(broker.host, broker.port, _KEEP_ALIVE_S)
        except OSError as error:
            return f"cannot be reached ({error.strerror or error})"
        client.loop_start()
        if not self._closed.is_set():
            ended.wait()
        client.disconnect()
        client.loop_stop()
        return why or ("was left" if self._closed.is_set() else None)
