"""The figures of docs/live.md: `python -m benchmarks.live_study [stalls] [soak]`.

Simulated boxes and features go through the loop, the counter, and the files of `sgccca live`, on a
simulated clock. Nothing is decoded or detected. The two take about two and six minutes.
"""

import json
import sys
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, cycle, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch

from benchmarks.timing import peak_memory
from sgccca import InputWarning
from sgccca.core.recording import Recording
from sgccca.geometry.outline import Outline
from sgccca.io.own_rig import read_rig_config
from sgccca.io.own_rig.writer import write_rig
from sgccca.live.monitor import Monitor
from sgccca.live.store import EVENTS, STATE, Store
from sgccca.metrics.tracking import count_labelled_boxes
from sgccca.pipeline.instant import Instant
from sgccca.pipeline.loop import Loop
from sgccca.pipeline.runner import Runner
from sgccca.simulate import simulate
from sgccca.tracking.building import chosen_tracker

_MIDNIGHT = 1_800_057_600
_BEFORE, _AFTER = 20, 15  # seconds around an outage
_VISIT, _BETWEEN, _ROW = 12, 240, 4 * 3600  # seconds

Row = dict[str, str | float]


class Replay:
    """`sgccca live` without its cameras. Each camera's boxes come from a recording."""

    def __init__(self, recording: Recording, folder: Path) -> None:
        write_rig(replace(recording, identity=None), folder)
        square = Outline(((-2, -2), (2, -2), (2, 2), (-2, 2)))
        self._config = replace(
            read_rig_config(folder),
            zones={"zone": square},
            lines={"line": Outline(((0, -9), (0, 9)))},
        )
        self._fields, self._folder, self._runner = recording.fields(), folder, Runner()
        self.rate, self.cameras = recording.fps or 1.0, np.ones(len(recording.rig), bool)
        self.restart()

    def restart(self) -> None:
        """As after a kill: nothing is saved first."""
        self._loop = Loop(self._config, self._runner, chosen_tracker())
        self._monitor = Monitor(self._loop, Store(self._folder))

    def step(self, frame: int, rows: np.ndarray, features: torch.Tensor | None) -> np.ndarray:
        """[rows] their tracks."""
        now, frame = _MIDNIGHT + frame / self.rate, frame + round(_MIDNIGHT * self.rate)
        fields = {name: values[rows] for name, values in self._fields.items()}
        fields |= {"frame": np.full(len(rows), frame), "time": np.full(len(rows), now)}
        instant = Instant(fields, features, np.arange(len(rows)), now, self.cameras)
        self._monitor(answers := self._loop.step(instant))
        return np.sort(answers.rows, order="row")["track"]

    def people(self) -> int:
        events = map(json.loads, (self._folder / EVENTS).read_text().splitlines())
        return len({event["track"] for event in events})


def stalls() -> Iterator[Row]:
    """All cameras stall, or the program is killed, for so many seconds. Seeds 11 and 12."""
    scenes = {"Room": ("room", 8), "Passage": ("detector", 8)}
    for (name, (preset, people)), seed in product(scenes.items(), (11, 12)):
        looks = {} if preset == "room" else {"appearance": 0.6}
        recording = simulate(
            seed, 5 * (_BEFORE + 30 + _AFTER), preset, fps=5.0, people=people, **looks
        )
        for outage, seconds in (("none", 0), ("stall", 3), ("kill", 30)):
            row: Row = {"Scene": name, "Outage": outage}
            plain = _through(recording, outage, seconds, features=False)
            row |= _through(recording, outage, seconds, features=True)
            yield row | {f"{key}, no features": plain[key] for key in ("Counted", "IDF1")}


def _through(recording: Recording, outage: str, seconds: int, features: bool) -> Row:
    assert recording.identity is not None
    assert recording.embedding is not None
    frame, camera = (recording.table[name].to_numpy() for name in ("frame", "camera"))
    gap = range(5 * _BEFORE, 5 * (_BEFORE + seconds))
    frames = [number for number in range(gap.stop + 5 * _AFTER) if number not in gap]
    track, kept = np.full(len(frame), -1), np.isin(frame, frames)
    with TemporaryDirectory() as scratch:
        live = Replay(recording, Path(scratch))
        for number in frames:
            if number == gap.stop and outage == "kill":
                live.restart()
            rows = np.flatnonzero(frame == number)
            embedding = recording.embedding[rows].float() if features else None
            track[rows] = live.step(number, rows, embedding)
        people, who = live.people(), recording.identity.numpy()[kept]
    idf1 = count_labelled_boxes(frame[kept], camera[kept], who, track[kept]).values["idf1"]
    return {"True people": len(set(who) - {-1}), "Counted": people, "IDF1": idf1 or 0.0}


def soak() -> Iterator[Row]:
    """A day in which about six new people come every four minutes, and stay for up to 12 s.

    It has two instants a second, and one while the place is empty. A camera stalls during every
    tenth visit.
    """
    recording, rng = (
        simulate(0, 40 * _VISIT, "detector", fps=2.0, people=5),
        np.random.default_rng(0),
    )
    assert recording.identity is not None
    frame, camera = (recording.table[name].to_numpy() for name in ("frame", "camera"))
    who, clips, visitors = recording.identity.numpy(), cycle(range(0, 40 * _VISIT, 2 * _VISIT)), 0
    with TemporaryDirectory() as scratch:
        live = Replay(recording, folder := Path(scratch))
        for visit, start in enumerate(range(0, 86_400, _BETWEEN), 1):
            first, looks = next(clips), rng.normal(size=(who.max() + 2, 128))
            shown = (frame >= first) & (frame < first + 2 * _VISIT)
            visitors += len(set(who[shown]) - {-1})
            for step in chain(range(4 * _VISIT), range(4 * _VISIT, 2 * _BETWEEN, 2)):
                live.cameras[0] = not (visit % 10 == 0 and 8 <= step < 16)
                rows = np.flatnonzero(shown & (frame == first + step) & live.cameras[camera])
                noisy = looks[who[rows]] + rng.normal(size=(len(rows), 128))
                live.step(2 * start + step, rows, torch.from_numpy(noisy).float())
            if (end := start + _BETWEEN) % _ROW == 0:
                yield {
                    "Hour": str(end // 3600),
                    "Visitors": visitors,
                    "Counted": live.people(),
                    "Peak memory, MB": peak_memory() / 1e6,
                    "State, MB": (folder / STATE).stat().st_size / 1e6,
                    "CPU seconds": time.process_time(),
                }


def main() -> None:
    warnings.simplefilter("ignore", InputWarning)
    for study in (stalls, soak):
        if study.__name__ in sys.argv[1:] or not sys.argv[1:]:
            table = pd.DataFrame(study())
            means = table.groupby(list(table.select_dtypes(exclude="number")), sort=False).mean()
            print(means.reset_index().to_markdown(index=False, floatfmt=".2f"), end="\n\n")


if __name__ == "__main__":
    main()
