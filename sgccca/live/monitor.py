"""The loop's sink for `live`: answers become events, which are committed with the state."""

import hashlib
from collections import Counter as Tally
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import numpy as np

from sgccca.errors import note
from sgccca.live.store import Store
from sgccca.pipeline.answers import Answers
from sgccca.pipeline.loop import Loop
from sgccca.site import Counter, Site
from sgccca.utils.state import restore, state_of
from sgccca.video.streams import Change

_SAVE_EVERY = 5.0  # seconds, while there are boxes and no events


class Monitor:
    """Goes on from the store's state, if it has one.

    Args:
        loop: A new one, with a tracker.
        store: The output folder's.

    Attributes:
        time: That of the last instant, in Unix seconds.
        lost: The cameras that give no pictures.
        tally: This run's events by type.
    """

    saved = "time", "lost", "_places", "_counter"

    def __init__(self, loop: Loop, store: Store) -> None:
        assert loop.tracking
        self._loop, self._tracking, self._store = loop, loop.tracking, store
        self.time, self.lost, self.tally = 0.0, set[str](), Tally[str]()
        self._places: dict[int, list[float]] = {}  # where those present were last seen
        self._counter, self._rig = Counter(Site()), loop.rig
        self._events: list[dict[str, Any]] = []
        self._saved_at, self._is_saved, self._setup = 0.0, False, _setup(loop)
        if store.state:
            self._resume(store.state)
        self._place_shapes()
        self.save()

    def cameras_changed(self, changes: Iterable[Change]) -> None:
        """They are committed with the next answers."""
        for time, camera, reason in changes:
            if (camera in self.lost) != bool(reason):
                self.lost ^= {camera}
                kind = "camera_lost" if reason else "camera_back"
                why = {"reason": reason} if reason else {}
                self._events.append({"time": time, "type": kind, "camera": camera, **why})

    def __call__(self, answers: Answers) -> None:
        assert answers.instant
        assert answers.instant.time is not None
        self.time, rows = answers.instant.time, answers.rows
        if answers.rig is not self._rig:  # its unit or floor was estimated anew
            self._place_shapes()
        ground = np.column_stack([rows["ground_x"], rows["ground_y"]])
        placed = (rows["track"] > 0) & np.isfinite(ground).all(1)
        track, first = np.unique(rows["track"][placed], return_index=True)
        ground = ground[placed][first]
        found = self._counter.update(self.time, track, ground, self.time, answers.unobserved)
        self._events += [event.to_json() for event in found]
        places = self._places | dict(zip(track.tolist(), ground.tolist(), strict=True))
        self._places = {own: places[own] for own in self._counter.present()}
        self._is_saved &= not (len(rows) or self._places)
        if self._events or (not self._is_saved and self.time - self._saved_at >= _SAVE_EVERY):
            self.save()

    def positions(self) -> dict[str, Any]:
        """Who has appeared and not left."""
        present = self._counter.present()
        people = [
            {"track": track, "ground_x": x, "ground_y": y, "zones": present[track]}
            for track, (x, y) in self._places.items()
        ]
        return _dated({"time": self.time, "people": people, "cameras_lost": sorted(self.lost)})

    def save(self) -> None:
        """Only between instants."""
        state = {"setup": self._setup, "monitor": state_of(self), "loop": state_of(self._loop)}
        self._store.commit([*map(_dated, self._events)], state)
        self.tally.update(event["type"] for event in self._events)
        self._events, self._saved_at, self._is_saved = [], self.time, True

    def _resume(self, state: dict[str, Any]) -> None:
        restore(self, state["monitor"])
        self.lost &= set(self._rig.names)
        if state["setup"] == self._setup:
            restore(self._loop, state["loop"])
            return
        note("the cameras, the tracker or the rate have changed, so everybody gets a new number")
        self._tracking.count = state["loop"]["tracking"]["count"]
        self._events, self._places = [event.to_json() for event in self._counter.finish()], {}

    def _place_shapes(self) -> None:
        self._rig = self._loop.rig
        self._counter = Counter(Site.of(self._loop.config, self._rig), self._counter.state())


def _setup(loop: Loop) -> str:
    """What a tracker's state rests on. Zones, the detector and the addresses may change."""
    assert loop.tracker
    config = loop.config
    numbers = [config.fps or 0, config.units_per_metre or 0]
    for own in config.cameras:
        parts = own.size, own.homography, own.projection, own.intrinsics, own.distortion
        numbers += [value for part in parts if part is not None for value in np.ravel(part)]
    names = [loop.tracker.name, *loop.tracker.saved, *(camera.name for camera in config.cameras)]
    text = repr([names, [f"{number:.6g}" for number in numbers]])
    return hashlib.sha256(text.encode()).hexdigest()


def _dated(record: dict[str, Any]) -> dict[str, Any]:
    time = round(record["time"], 3)
    at = datetime.fromtimestamp(time).astimezone().isoformat(timespec="milliseconds")
    return {"time": time, "time_at": at} | {k: v for k, v in record.items() if k != "time"}
