"""No event is lost or doubled, in the file or at a real broker, wherever a run ends."""

import json
import subprocess
import sys
from itertools import count

import pytest

from sgccca.errors import InputError, InputWarning
from sgccca.live import mqtt
from sgccca.live.mqtt import Broker, Outbox, Publisher
from sgccca.live.store import Store
from tests.live.servers import SECRET, Mosquitto, Subscriber, eventually


def ids(store):
    return [json.loads(line)["id"] for line in store.events.read_text().splitlines()]


def add(store, events):
    store.commit([{"type": "crossed"}] * events, {"events": store.count + events})


def publisher(broker, store, said=None):
    say = print if said is None else said.append
    return Publisher(Broker(broker.address), store.events, store.name, say)


def test_a_kill_at_any_byte_of_an_append_is_made_good(tmp_path):
    add(store := Store(tmp_path), 1)
    before = store.events.stat().st_size
    add(store, 2)
    whole = store.events.read_bytes()
    for length in range(before, len(whole) + 1):
        store.events.write_bytes(whole[:length])
        assert Store(tmp_path).state == {"events": 3}
        assert store.events.read_bytes() == whole


def test_an_event_is_not_written_unless_its_state_is(tmp_path):
    add(store := Store(tmp_path), 1)
    with pytest.raises(TypeError):
        store.commit([{"type": "left"}], {"cannot be saved": object()})
    add(store := Store(tmp_path), 1)
    assert ids(store) == [1, 2]


def test_the_file_may_be_rotated(tmp_path):
    add(store := Store(tmp_path), 1)
    add(store, 1)
    outbox = Outbox(store.events, store.name)
    while line := outbox.first():
        outbox.arrived(line)
    store.events.rename(tmp_path / "old.jsonl")
    with pytest.warns(InputWarning, match="from id 3"):
        add(store := Store(tmp_path), 3)
    assert ids(store) == [3, 4, 5]
    assert json.loads(outbox.first())["id"] == 3


def test_somebody_elses_events_are_not_added_to(tmp_path):
    (tmp_path / "events.jsonl").write_text("{}\n")
    with pytest.raises(InputError, match=r"has no state\.npz"):
        Store(tmp_path)


def test_a_broker_that_was_down_gets_every_event_once(tmp_path):
    store, said = Store(tmp_path), []
    with Mosquitto(tmp_path) as broker, Subscriber(broker) as heard:
        broker.stop()
        add(store, 3)
        with publisher(broker, store, said) as own:
            eventually(lambda: said)
            broker.start()
            add(store, 2)
            eventually(lambda: own.outbox.sent == 5)
        eventually(lambda: len(heard["events"]) >= 5 and heard.messages["status"][-1] == "offline")
    assert heard.messages["events"] == store.events.read_text().splitlines()
    assert "it gets the events later" in said[0]


def test_an_end_between_an_events_arrival_and_the_note_of_it_doubles_nothing(tmp_path, monkeypatch):
    calls, write = count(), mqtt.write_json

    def failing(*arguments):
        if next(calls) == 1:
            raise OSError("the process ends here")
        write(*arguments)

    monkeypatch.setattr(mqtt, "write_json", failing)
    add(store := Store(tmp_path), 4)
    with Mosquitto(tmp_path) as broker, Subscriber(broker) as heard, publisher(broker, store):
        eventually(lambda: 4 in [event["id"] for event in heard["events"]])
    assert [event["id"] for event in heard["events"]] == [1, 2, 3, 4]


WRITER = """
import sys, time
from pathlib import Path
from sgccca.live.mqtt import Broker, Publisher
from sgccca.live.store import Store
store = Store(Path(sys.argv[1]))
with Publisher(Broker(sys.argv[2]), store.events, store.name, print) as publisher:
    while True:
        last = store.state or 0
        store.commit([{"own": last + 1}, {"own": last + 2}], last + 2)
        store.state = last + 2
        while publisher.outbox.sent < last - 4:
            time.sleep(0.001)
"""


def test_kills_at_any_moment_lose_and_double_nothing(tmp_path):
    with Mosquitto(tmp_path) as broker, Subscriber(broker) as heard:
        for _ in range(5):
            wanted = len(heard["events"]) + 9
            with subprocess.Popen([sys.executable, "-c", WRITER, tmp_path, broker.address]) as own:
                try:
                    eventually(lambda wanted=wanted: len(heard["events"]) > wanted)
                finally:
                    own.kill()
        with publisher(broker, store := Store(tmp_path)):
            eventually(lambda: heard["events"][-1]["id"] == store.count)
    assert heard["events"] == [{"id": n, "own": n} for n in range(1, store.state + 1)]
    assert heard.messages["events"] == store.events.read_text().splitlines()


def test_a_brokers_refusal_is_named_without_the_password(tmp_path):
    said = []
    with Mosquitto(tmp_path) as broker:
        broker.address = broker.address.replace(SECRET, "Wrong88")
        with publisher(broker, Store(tmp_path), said):
            eventually(lambda: said)
    assert "Not authorized" in said[0]
    assert "Wrong88" not in said[0]
