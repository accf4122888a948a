"""`events.jsonl`, and the state that belongs to it. A kill at any moment loses or doubles no event.

The state is a write-ahead log: it is saved with its new events and their place in the file, and
only then are they appended. A restart appends what is missing of them. So the file only grows, and
whoever follows it never sees a line taken back.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

from sgccca.errors import InputError, warn
from sgccca.utils.files import flush_to_disk, reading, writing
from sgccca.utils.state import read_state, write_state

FORMAT = 1
EVENTS, STATE = "events.jsonl", "state.npz"


class Store:
    """A folder's events and state. The caller holds the folder's lock.

    Attributes:
        state: As it was last committed by an earlier run; None in a new folder.
        name: Tells this series of events from any other.
        count: The events so far, which is the last one's `id`.
    """

    def __init__(self, folder: Path) -> None:
        self.events, self._file = folder / EVENTS, folder / STATE
        self.state, self.name, self.count, self._size = None, uuid4().hex[:12], 0, self._length()
        if self._file.exists():
            stored = read_state(self._file, FORMAT)
            self.state, self.name, self.count = stored["state"], stored["name"], stored["count"]
            self._recover(stored["offset"], stored["lines"].encode())
        elif self._size:
            fix = "choose another folder, or move this file away"
            raise InputError(f"has no {STATE} beside it to go on from", fix, self.events)

    def commit(self, events: Sequence[dict[str, Any]], state: dict[str, Any]) -> None:
        """Number the events and append them, as one step with saving the state after them."""
        numbered = ({"id": self.count + n} | event for n, event in enumerate(events, 1))
        lines = "".join(json.dumps(event, allow_nan=False) + "\n" for event in numbered)
        count = self.count + len(events)
        log = {"name": self.name, "count": count, "offset": self._length(), "lines": lines}
        write_state(self._file, log | {"state": state}, FORMAT)
        self._append(lines.encode())
        self.count = count

    def _recover(self, offset: int, lines: bytes) -> None:
        if self._size < offset or not lines.startswith(tail := self._read(offset)):
            warn(f"{self.events} was moved or changed; new events go on from id {self.count + 1}")
            if self._size and self._read(self._size - 1) != b"\n":
                self._append(b"\n")
        else:
            self._append(lines[len(tail) :])

    def _length(self) -> int:
        with reading(self.events):
            return self.events.stat().st_size if self.events.exists() else 0

    def _read(self, offset: int) -> bytes:
        if not self._size:
            return b""
        with reading(self.events), self.events.open("rb") as file:
            file.seek(offset)
            return file.read()

    def _append(self, content: bytes) -> None:
        with writing(self.events), self.events.open("ab") as file:
            file.write(content)
            flush_to_disk(file)
