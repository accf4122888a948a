"""The step `count` of `sgccca run` on a shop's day: its tables, its heat map and its summary."""

import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.timing import Timing
from sgccca.geometry.outline import Outline
from sgccca.io.own_rig.writer import write_rig
from sgccca.io.tables import table_writer, write_table
from sgccca.simulate import simulate
from sgccca.workflow.count import Count
from sgccca.workflow.folder import RunFolder, RunOptions

_HOURS, _RATE, _VISITORS = 8, 25, 2000
_DOOR = (-2.5, -3.6)
_SPOTS = {
    "till": (2, -2),
    "bakery": (-2, 2),
    "fruit": (2, 2),
    "drinks": (-2, -0.5),
    "offers": (0, 0.5),
}


def measure() -> Iterator[Timing]:
    with TemporaryDirectory() as scratch:
        run, rows = a_day(Path(scratch))
        start = time.process_time()
        Count(run).perform()
        spent, size = time.process_time() - start, (run.path / "report.html").stat().st_size
    work = f"{_HOURS} simulated hours, {_VISITORS:,} people, {rows:,} positions, 5 zones, 2 lines"
    yield Timing(f"Counting {work}; the summary has {size / 1e6:.2f} MB", "run", spent)


def a_day(folder: Path) -> tuple[RunFolder, int]:
    """A run's folder as tracking leaves it, and the number of its positions."""
    run = RunFolder(folder, [], RunOptions())
    write_rig(simulate(0, 20), run.rig)
    run.journal.adopt([run.rig_file])
    config, square = run.config(), np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    shapes = {name: spot + 0.7 * square for name, spot in _SPOTS.items()} | {"": 3 * square}
    zones = {name: Outline(tuple(map(tuple, own))) for name, own in shapes.items()}
    lines = {"door": Outline(((-1, -3), (-3, -3))), "aisle": Outline(((0, 1.5), (0, 3)))}
    starts = {camera.name: datetime(2026, 6, 1, 10) for camera in config.cameras}
    run.rewrite(replace(config, area=zones.pop(""), zones=zones, lines=lines, starts=starts))
    write_table(folder / "people.csv", {"track": np.arange(1, _VISITORS + 1)})
    rows = 0
    with table_writer(folder / "trajectories.csv") as write:
        for part in _paths():
            write(part)
            rows += len(part)
    run.results = {"detect": {}, "check": {"problems": [], "cameras": {}}}
    return run, rows


def _paths() -> Iterator[pd.DataFrame]:
    """Ten minutes at a time. Each visitor stops at a few spots, with 4 cm of jitter."""
    rng, walks = np.random.default_rng(0), []
    for arrival in np.sort(rng.beta(2, 1.6, _VISITORS)) * (_HOURS * 3600 - 600):
        stops = np.vstack(
            [rng.choice(list(_SPOTS.values())[1:], rng.integers(1, 5)), _SPOTS["till"]]
        )
        stops = (stops + rng.normal(0, 0.35, stops.shape)).repeat(2, 0)
        way = np.vstack([_DOOR, (-2, -2.4), stops, (-2, -2.4), _DOOR])
        steps = np.hypot(*np.diff(way, axis=0).T)
        steps[steps == 0] = rng.exponential(45, (steps == 0).sum())
        walks.append((arrival + np.append(0, steps.cumsum()), way))
    for first in range(0, _HOURS * 3600, 600):
        times, parts = first + np.arange(600 * _RATE) / _RATE, []
        for track, (turns, way) in enumerate(walks, 1):
            if len(own := times[slice(*times.searchsorted(turns[[0, -1]]))]):
                x, y = (
                    np.interp(own, turns, axis) + rng.normal(0, 0.04, len(own)) for axis in way.T
                )
                parts.append(
                    pd.DataFrame({"time": own, "track": track, "ground_x": x, "ground_y": y})
                )
        if parts:
            yield pd.concat(parts).round(3).sort_values("time")
