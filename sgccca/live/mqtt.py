"""Publishes the lines of `events.jsonl`, and the present positions, to an MQTT broker.

The file is the queue, and `mqtt.json` says how far the broker has taken it. One event is under way
at a time. A kill could come between its arrival and that note, so the client also subscribes to its
own events in a persistent session: the broker then tells it, on its return, what had arrived.
"""

import json
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from sgccca.errors import InputError
from sgccca.utils.addresses import expanded
from sgccca.utils.files import write_json
from sgccca.utils.retry import Backoff

FORMAT = 1
PROGRESS = "mqtt.json"

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_POLL, _KEEPALIVE, _FAREWELL = 0.05, 15, 5.0  # seconds


class Broker:
    """Where to publish: `mqtt://USER:PASSWORD@HOST:PORT/PREFIX`, or `mqtts` for TLS."""

    def __init__(self, address: str) -> None:
        self._parts = urlsplit(expanded(address, "--mqtt", list(_PORTS)))
        self.prefix = unquote(self._parts.path).strip("/") or "sgccca"
        if "+" in self.prefix or "#" in self.prefix:
            raise InputError("the topic of --mqtt has a wildcard", "leave out + and #")

    def connect(self, client: Client) -> None:
        parts = self._parts
        if parts.username:
            client.username_pw_set(unquote(parts.username), unquote(parts.password or ""))
        if parts.scheme == "mqtts":
            client.tls_set()
        client.connect(parts.hostname or "", parts.port or _PORTS[parts.scheme], _KEEPALIVE)


class Outbox:
    """The lines of the file that the broker has yet to take. The file may be moved or emptied."""

    def __init__(self, events: Path, name: str) -> None:
        self._events, self._file, self._name = events, events.with_name(PROGRESS), name
        self.sent, self._offset = 0, 0  # the last one's id, and where the next line begins
        with suppress(FileNotFoundError, KeyError, TypeError, ValueError):  # then all are sent
            if (stored := json.loads(self._file.read_bytes()))["name"] == name:
                self.sent = int(stored["sent"])
        self._identity: bytes | None = None

    def first(self) -> bytes | None:
        with suppress(FileNotFoundError), self._events.open("rb") as file:
            if (identity := file.readline()) != self._identity:  # it has an id, so it is unique
                self._identity, self._offset = identity, 0
            file.seek(self._offset)
            while (line := file.readline()).endswith(b"\n"):
                if _id_of(line) > self.sent:
                    return line.rstrip()
                self._offset += len(line)
        return None

    def arrived(self, line: bytes) -> None:
        if line == self.first():
            write_json(self._file, {"format": FORMAT, "name": self._name, "sent": _id_of(line)})
            self.sent = _id_of(line)


def _id_of(line: bytes) -> int:
    with suppress(KeyError, TypeError, ValueError):
        return int(json.loads(line)["id"])
    return 0  # somebody's own line


class Publisher:
    """While it is entered, a thread keeps the broker up to date; nothing waits for the broker.

    Attributes:
        outbox: The events that are still to be published.
        positions: The last that were offered.
    """

    def __init__(self, broker: Broker, events: Path, name: str, say: Callable[[str], None]) -> None:
        self._say = say
        self._broker, self._name, self.outbox = broker, name, Outbox(events, name)
        self.positions: dict[str, Any] | None = None
        self._stop, self._deadline = Event(), float("inf")
        self._thread = Thread(target=self._keep_connected, daemon=True)
        self._trouble: str | None = None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._deadline = time.monotonic() + _FAREWELL
        self._stop.set()
        self._thread.join(_FAREWELL + 1)

    def offer(self, positions: dict[str, Any]) -> None:
        """They are published unless newer ones come first, or the broker is down."""
        self.positions = positions

    def _keep_connected(self) -> None:
        backoff = Backoff(self._stop)
        while backoff.wait():
            self._attempt()
        if self.outbox.first():  # the broker may have come back during the last pause
            self._attempt()

    def _attempt(self) -> None:
        # A new client each time, since paho's own resending would double what had arrived.
        client = Client(CallbackAPIVersion.VERSION2, f"sgccca{self._name}", clean_session=False)
        connection = _Connection(client, self._broker, self.outbox)
        try:
            trouble = connection.serve(self)
        except (OSError, UnicodeError) as error:
            trouble = getattr(error, "strerror", None) or type(error).__name__
        except InputError as error:
            trouble = f"{error.file} {error.cause}"
        finally:
            if own := client.socket():
                own.close()
        if trouble and (connection.is_ready or trouble != self._trouble):
            self._say(f"nothing reaches the MQTT broker ({trouble}); it gets the events later")
        self._trouble = trouble

    def is_done(self) -> bool:
        late = time.monotonic() > self._deadline
        return self._stop.is_set() and (late or not self.outbox.first())


class _Connection:
    def __init__(self, client: Client, broker: Broker, outbox: Outbox) -> None:
        self._client, self._broker, self._outbox = client, broker, outbox
        self.is_ready, self._trouble = False, "the connection was lost"
        self._under_way: tuple[int, bytes] | None = None  # the message's number, and its line
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message, client.on_publish = self._on_message, self._on_publish

    def serve(self, publisher: Publisher) -> str | None:
        """Until the publisher is done, or the connection fails; then it says why."""
        client, prefix, published = self._client, self._broker.prefix, publisher.positions
        client.will_set(f"{prefix}/status", "offline", 1, retain=True)
        self._broker.connect(client)
        if isinstance(own := client.socket(), socket.socket):
            own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while self._under_way or not publisher.is_done():
            if client.loop(_POLL):
                return self._trouble
            if self.is_ready and not self._under_way and (line := self._outbox.first()):
                self._under_way = client.publish(f"{prefix}/events", line, 1).mid, line
            newest = publisher.positions
            if self.is_ready and newest is not published and not client.want_write():
                client.publish(f"{prefix}/positions", json.dumps(published := newest))
        return None  # closing without a word makes the broker publish the will

    def _on_connect(self, client: Client, _: Any, __: Any, reason: ReasonCode, ___: Any) -> None:
        if reason.is_failure:
            self._trouble = str(reason)
        else:
            client.subscribe(f"{self._broker.prefix}/events", 1)

    def _on_subscribe(self, client: Client, *_: Any) -> None:
        """What the broker had kept for this session has come by now."""
        self.is_ready = True
        client.publish(f"{self._broker.prefix}/status", "online", 1, retain=True)

    def _on_message(self, _: Client, __: Any, message: MQTTMessage) -> None:
        self._outbox.arrived(bytes(message.payload))  # before paho acknowledges it

    def _on_publish(self, _: Client, __: Any, number: int, *___: Any) -> None:
        if self._under_way and self._under_way[0] == number:
            self._outbox.arrived(self._under_way[1])
            self._under_way = None
