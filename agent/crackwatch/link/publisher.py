"""Sends events, status, health and pictures over MQTT, on a thread of its own. Nothing waits for the network."""

import logging
import math
import queue
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from paho.mqtt.client import Client, MQTTMessage
from pydantic import ValidationError

from crackwatch.clock import utc_now
from crackwatch.config import Settings
from crackwatch.link.client import Broker, Connection, Listener
from crackwatch.link.controls import Controls
from crackwatch.link.outbox import Event, Outbox, neighbours
from crackwatch.model.keyframe import Subject
from crackwatch.survey.events import News
from crackwatch.survey.payloads import TOPICS, Health, ReplayRequest, State, Status
from crackwatch.survey.reduction import MAX_EVENT_BYTES, within

_log = logging.getLogger(__name__)
_WINDOW = 16  # unacknowledged events; the rest wait on disk, not in paho's memory
_REPLAY_WINDOW, _MAX_REPLAYS = 4, 16  # a narrow window keeps new cracks from queueing behind old ones
_PATIENCE_S = 3.0
_HEALTH_EVERY_S = 1.0
_LEAST_LIMIT_BYTES = _TIMED_BYTES = 2000


@dataclass(frozen=True)
class Agent:
    """What a running agent adds to its stored messages."""

    health: Callable[[int], Health]  # given how many events wait
    controls: Controls


@dataclass
class _Sent:
    mid: int
    topic: str
    outbox: Outbox | None
    event_id: int
    size: int
    at: float
    answered: bool = False
    denied: bool = False


class Publisher:
    """Without an `agent`, it sends a stored survey from its start, and says that the device has stopped."""

    def __init__(self, folder: Path, broker: Broker, settings: Settings, agent: Agent | None = None) -> None:
        self._folder, self._broker, self._agent = folder, broker, agent
        self._prefix, self._destination = f"crackwatch/{settings.device}/", f"{broker}/{settings.device}"
        self._picture_bytes_s = settings.link.picture_kbit_s * 125
        self._own = Outbox(folder, self._destination)
        self._own.acknowledge(self._own.acknowledged if agent else 0)
        self._own.pictures.add_all()
        self._outboxes = [self._own]  # the oldest survey first
        # paho's callbacks hold its lock, so they only queue work for our thread.
        self._work: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._client: Client | None = None
        self._in_flight: deque[_Sent] = deque()
        self._replays: deque[Iterator[Event]] = deque(maxlen=_MAX_REPLAYS)
        self._status = Status(state="starting", survey=self._own.survey_id)
        self._progress_at = self._health_at = self._picture_at = time.monotonic()
        self._closing, self._pictures_until, self._deadline = False, math.inf, math.inf
        self._instance, self._status_is_wrong = secrets.token_hex(3), False
        self._link_bytes_s = math.inf
        self._limit_bytes, self._stuck_at = MAX_EVENT_BYTES, (0, 0)
        self.fault: str | None = None  # why messages are not getting through
        self._thread = threading.Thread(target=self._run, name="publisher", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def tell(self, news: News) -> None:
        """Says that the log has grown."""
        self._work.put(partial(self._own.pictures.add, news))

    def set_status(self, state: State, subject: Subject) -> None:
        self._work.put(partial(self._set_status, state=state, element=subject.element, face=subject.face))

    def send_earlier_surveys(self) -> None:
        self._work.put(partial(self._adopt, lambda outbox: outbox.depth() > 0))

    def finish(self, within_s: float = math.inf) -> None:
        """Lets it end once all is sent, or the broker has stopped acknowledging, or `within_s` have passed."""
        now = time.monotonic()
        self._deadline = min(self._deadline, now + within_s)
        if not self._closing:
            self._pictures_until = now + min(_PATIENCE_S, within_s / 2) if self._agent else math.inf
            self._progress_at, self._closing = now, True
        self._work.put(lambda: None)

    def close(self) -> int:
        """Returns how many of this survey's events the broker has not acknowledged."""
        self.finish()
        self._thread.join()
        depth = self._own.depth()
        for outbox in self._outboxes:
            outbox.close()
        return depth

    def _run(self) -> None:
        def queued(work: Callable[..., None]) -> Callable[..., None]:
            return lambda *arguments: self._work.put(partial(work, *arguments))

        def leave_will(client: Client) -> None:
            if self._agent:
                lost = Status(state="lost", survey=self._own.survey_id)
                client.will_set(self._prefix + "status", lost.model_dump_json(), qos=1, retain=True)

        if self._agent:
            self.send_earlier_surveys()
        listener = Listener(
            queued(self._on_up), queued(self._on_down), queued(self._on_message), queued(self._on_answer)
        )
        heard = ["status", *(name for name, topic in TOPICS.items() if topic.to_device)] if self._agent else []
        topics = [self._prefix + name for name in heard]
        with closing(Connection(self._broker, listener, topics, leave_will)):
            while not self._done():
                pause_s = self._picture_at - time.monotonic()
                with suppress(queue.Empty):
                    self._work.get(timeout=pause_s if 0 < pause_s < 0.1 else 0.1)()
                    while True:
                        self._work.get_nowait()()
                self._settle()
                if self._client:
                    self._send_due(self._client)

    def _done(self) -> bool:
        if not self._closing:
            return False
        given_up = time.monotonic() > min(self._progress_at + _PATIENCE_S, self._deadline)
        return given_up or (self._status.state == "stopped" and not self._in_flight and self._client is not None)

    def _adopt(self, wanted: Callable[[Outbox], bool]) -> None:
        for outbox in neighbours(self._folder, self._destination):
            if wanted(outbox) and all(outbox.survey_id != known.survey_id for known in self._outboxes):
                self._outboxes.append(outbox)
            else:
                outbox.close()
        self._outboxes.sort(key=lambda outbox: (outbox is self._own, outbox.survey_id))

    def _send_due(self, client: Client) -> None:
        for outbox in self._outboxes:
            for event in outbox.unsent(max(_WINDOW - len(self._in_flight), 0)):
                self._send(event.topic, event.payload, outbox, event.id)
                outbox.sent = event.id
        while self._replays and len(self._in_flight) < _REPLAY_WINDOW:
            if again := next(self._replays[0], None):
                self._send(again.topic, again.payload)
            else:
                self._replays.popleft()
        if self._agent and time.monotonic() >= self._health_at:
            self._health_at = max(self._health_at, time.monotonic() - 0.2) + _HEALTH_EVERY_S
            health = self._agent.health(sum(outbox.depth() for outbox in self._outboxes))
            health.answers, health.instance = self._agent.controls.answers, self._instance
            client.publish(self._prefix + "health", health.model_dump_json())
            if self._status_is_wrong:
                self._send_status()
        finishing = self._closing  # read before the last look at the log
        if not self._in_flight and not self._send_picture() and finishing and not self._own.unsent(1):
            # Last, so that a subscriber knows it has everything.
            self._set_status(state="stopped")

    def _send_picture(self) -> bool:
        """One at a time, when nothing else is on its way, within the budget. Returns whether any is left."""
        now = time.monotonic()
        queues = [outbox.pictures for outbox in self._outboxes if outbox.pictures]
        if not queues or not self._picture_bytes_s or now > self._pictures_until:
            return False
        self._progress_at = now
        if now >= self._picture_at:
            if due := queues[-1].take(min(self._picture_bytes_s, self._link_bytes_s)):
                self._send(due[0], payload := due[1].model_dump_json())
                self._picture_at = now + len(payload) / self._picture_bytes_s
            else:
                self._work.put(lambda: None)
        return True

    def _send(self, topic: str, payload: str, outbox: Outbox | None = None, event_id: int = 0) -> None:
        if self._client:
            payload = within(payload, self._limit_bytes) if topic in {"cracks", "defects"} else payload
            sent = self._client.publish(self._prefix + topic, payload, qos=1, retain=TOPICS[topic].retained)
            self._in_flight.append(_Sent(sent.mid, topic, outbox, event_id, len(payload), time.monotonic()))

    def _on_answer(self, mid: int, denial: str | None) -> None:
        for sent in self._in_flight:  # QoS 0 messages are reported too, and are not among these
            if sent.mid == mid:
                sent.answered, sent.denied, self._progress_at = True, denial is not None, time.monotonic()
                if sent.size > _TIMED_BYTES and sent is self._in_flight[0]:  # with nothing ahead of it
                    self._link_bytes_s = sent.size / max(time.monotonic() - sent.at, 1e-3)
                if denial == "Packet too large" and sent.outbox and self._lower_limit(sent):
                    sent.answered = False
                    self._work.put(self._start_over)
                elif denial and not (self.fault or "").startswith("denies"):
                    self._on_fault(f"denies publishing on {self._prefix}{sent.topic} ({denial})")

    def _settle(self) -> None:
        reached = {}
        while self._in_flight and self._in_flight[0].answered:
            if outbox := (sent := self._in_flight.popleft()).outbox:
                outbox.denied |= sent.denied
                if not outbox.denied:
                    reached[outbox] = sent.event_id
        for outbox, event_id in reached.items():
            outbox.acknowledge(event_id)

    def _on_up(self, client: Client) -> None:
        self._client, self.fault = client, None
        self._start_over()
        if self._agent:
            self._send_status()
        if summary := self._own.acknowledged_summary():  # a restarted broker may have forgotten it
            self._send("summary", summary)

    def _start_over(self) -> None:
        self._settle()
        self._in_flight.clear()
        for outbox in self._outboxes:
            outbox.rewind()

    def _lower_limit(self, refused: _Sent) -> bool:
        if lowered := refused.size > _LEAST_LIMIT_BYTES:
            self._limit_bytes = min(self._limit_bytes, max(refused.size // 2, _LEAST_LIMIT_BYTES))
            _log.warning(
                "a message of %d KB does not get through to %s; long cracks go with fewer lines from now on",
                refused.size / 1000,
                self._broker,
            )
        return lowered

    def _on_down(self, why: str) -> None:
        self._settle()
        # A broker refuses a packet that is too large for it by closing the connection, each time.
        waiting = [sent for sent in self._in_flight if sent.outbox and not sent.answered]
        if largest := max(waiting, key=lambda sent: sent.size, default=None):
            if self._stuck_at == (largest.event_id, largest.size):
                self._lower_limit(largest)
            self._stuck_at, self._progress_at = (
                (largest.event_id, largest.size),
                self._progress_at + _PATIENCE_S * (largest.size > _LEAST_LIMIT_BYTES),
            )
        self._client = None
        self._in_flight.clear()
        if not self.fault:
            self._on_fault(why)

    def _on_fault(self, why: str) -> None:
        self.fault = why
        if self._agent:
            _log.warning("the broker %s %s; messages wait on disk", self._broker, why)

    def _on_message(self, message: MQTTMessage) -> None:
        try:
            if message.topic == self._prefix + "status":  # such as the will of a connection that ended late
                self._status_is_wrong = message.payload != self._status.model_dump_json().encode()
            elif message.retain:
                pass  # it was meant for an earlier time
            elif self._agent and message.topic == self._prefix + "commands":
                self._agent.controls.obey(bytes(message.payload))
                self._health_at = 0  # which carries the answer
            else:
                self._replay(ReplayRequest.model_validate_json(message.payload))
        except ValidationError as error:
            _log.warning("a message on %s is ignored: %s", message.topic, error.errors()[0]["msg"])

    def _replay(self, request: ReplayRequest) -> None:
        if all(outbox.survey_id != request.survey for outbox in self._outboxes):
            self._adopt(lambda outbox: outbox.survey_id == request.survey)
        for outbox in self._outboxes:
            if outbox.survey_id == request.survey and request.topic == "pictures":
                outbox.pictures.add_all()
            elif outbox.survey_id == request.survey and request.topic == "close_up":
                outbox.pictures.ask(request)
            elif outbox.survey_id == request.survey:
                self._replays.append(outbox.replayed(request))

    def _set_status(self, **changes: str | None) -> None:
        if (status := self._status.model_copy(update=changes)) != self._status:
            self._status = status.model_copy(update={"time": utc_now()})
            self._send_status()

    def _send_status(self) -> None:
        self._status_is_wrong = False
        self._send("status", self._status.model_dump_json())
