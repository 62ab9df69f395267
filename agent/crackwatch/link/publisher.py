"""Sends the event log, status and health over MQTT, on a thread of its own. Nothing waits for the network."""

import json
import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from crackwatch.link.client import Broker
from crackwatch.link.messages import message
from crackwatch.link.outbox import Outbox

_log = logging.getLogger(__name__)
_WINDOW = 16  # unacknowledged events; the rest wait on disk, not in paho's memory
_PATIENCE_S = 3.0
_HEALTH_EVERY_S = 1.0

State = Literal["starting", "running", "paused", "blind", "stopped", "lost"]


class Publisher:
    """With `health`, it speaks for a running agent: it also keeps `status` and leaves a will."""

    def __init__(
        self,
        folder: Path,
        url: str,
        device: str,
        health: Callable[[], dict[str, Any]] | None = None,
        *,
        from_start: bool = False,
    ) -> None:
        self._broker, self._prefix, self._health = Broker(url), f"crackwatch/{device}/", health
        self._outbox = Outbox(folder, f"{self._broker}/{device}")
        if from_start:
            self._outbox.acknowledged = 0
        # paho's callbacks hold its lock, so they only queue work for our thread.
        self._work: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._sent_event = self._outbox.acknowledged
        self._in_flight: deque[tuple[int, int | None]] = deque()  # message id, event id
        self._acknowledged: set[int] = set()
        self._status = message(state="starting") if health else None
        self._progress_at = self._health_at = time.monotonic()
        self._closing = self._connected = self._warned = False
        self._client = self._broker.client()
        if health:
            self._client.will_set(self._prefix + "status", json.dumps(message(state="lost")), qos=1, retain=True)
        self._client.on_connect = lambda _client, _data, _flags, reason, _properties: self._work.put(
            lambda: self._on_connect(reason)
        )
        self._client.on_connect_fail = self._client.on_disconnect = lambda *_: self._work.put(
            lambda: self._offline("cannot be reached")
        )
        self._client.on_publish = lambda _client, _data, mid, _reason, _properties: self._work.put(
            lambda: self._on_acknowledged(mid)
        )
        self._thread = threading.Thread(target=self._run, name="publisher", daemon=True)
        self._client.loop_start()
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def wake(self) -> None:
        """Says that the log has grown."""
        self._work.put(lambda: None)

    def set_state(self, state: State) -> None:
        status = message(state=state)
        self._work.put(lambda: self._set_status(status))

    def close(self) -> int:
        """Waits while the broker keeps acknowledging, and returns how many events it has not."""
        self._work.put(self._begin_closing)
        self._thread.join()
        self._client.disconnect()
        if self._connected and not self._in_flight:  # otherwise paho's thread may be stuck on a dead link
            self._client.loop_stop()
        depth = self._outbox.depth()
        self._outbox.close()
        return depth

    def _run(self) -> None:
        while not self._closing or (
            (self._in_flight or self._outbox.depth() or not self._connected)
            and time.monotonic() - self._progress_at < _PATIENCE_S
        ):
            try:
                self._work.get(timeout=0.1)()
                while True:
                    self._work.get_nowait()()
            except queue.Empty:
                self._settle()
            if self._connected:
                self._send_due()

    def _send_due(self) -> None:
        for event in self._outbox.after(self._sent_event, max(_WINDOW - len(self._in_flight), 0)):
            self._send(event.topic, event.payload, event.id)
            self._sent_event = event.id
        if self._health and time.monotonic() >= self._health_at:
            self._health_at = max(self._health_at, time.monotonic() - 0.2) + _HEALTH_EVERY_S
            self._client.publish(
                self._prefix + "health", json.dumps(message(**self._health(), outbox=self._outbox.depth()))
            )
        if (
            self._closing
            and self._status
            and self._status["state"] != "stopped"
            and not self._outbox.after(self._sent_event, 1)
        ):
            self._set_status(message(state="stopped"))  # last, so that a subscriber knows it has everything

    def _send(self, topic: str, payload: str, event_id: int | None = None) -> None:
        # paho keeps a QoS 1 message across reconnections even when it reports a failure, so it is never retried here.
        sent = self._client.publish(self._prefix + topic, payload, qos=1, retain=topic in {"status", "summary"})
        self._in_flight.append((sent.mid, event_id))

    def _on_acknowledged(self, mid: int) -> None:
        if any(mid == waiting for waiting, _ in self._in_flight):  # QoS 0 messages are reported too
            self._acknowledged.add(mid)
            self._progress_at = time.monotonic()

    def _settle(self) -> None:
        latest = None
        while self._in_flight and self._in_flight[0][0] in self._acknowledged:
            mid, event_id = self._in_flight.popleft()
            self._acknowledged.remove(mid)
            latest = event_id or latest
        if latest:
            self._outbox.acknowledge(latest)

    def _on_connect(self, reason: Any) -> None:
        if reason.is_failure:
            self._offline(f"refused the connection ({reason})")
            return
        self._connected, self._warned = True, False
        if self._status:
            self._send("status", json.dumps(self._status))
        if summary := self._outbox.acknowledged_summary():  # a restarted broker may have forgotten it
            self._send("summary", summary)

    def _offline(self, why: str) -> None:
        self._connected = False
        if not self._warned:
            _log.warning("the broker %s %s; messages wait on disk", self._broker, why)
        self._warned = True

    def _set_status(self, status: dict[str, Any]) -> None:
        if self._status and self._status["state"] != status["state"]:
            self._status = status
            if self._connected:
                self._send("status", json.dumps(status))

    def _begin_closing(self) -> None:
        self._closing, self._progress_at = True, time.monotonic()
