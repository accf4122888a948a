"""The clock and the counts of each frame of a video, in words."""

from datetime import timedelta
from itertools import product

import numpy as np
import pandas as pd

from sgccca.pipeline.replay import Replay
from sgccca.report.render.text import legible
from sgccca.site import Site, tables
from sgccca.site.answers import Answers


class Captions:
    """Counts run from the start of the recording, by the rules of `sgccca run`'s tables.

    Args:
        replay: It gives the clock.
        site: Its zones and lines are counted.
        paths: Of the whole recording; None for groups that are no tracks, which are not counted.
        frames: Those of the video. The methods take an index into them.
    """

    def __init__(
        self, replay: Replay, site: Site, paths: pd.DataFrame | None, frames: np.ndarray
    ) -> None:
        self._replay, self._frames, self._seconds = replay, frames, replay.seconds(frames)
        self._zones = {name: legible(name, f"zone {n}") for n, name in enumerate(site.zones, 1)}
        self._lines = {name: legible(name, f"line {n}") for n, name in enumerate(site.lines, 1)}
        self._counted, self._where = paths is not None, "in the area" if site.area else "in view"
        if paths is not None:
            self._count(site, paths)

    def clock(self, index: int) -> str:
        seconds, wall = float(self._seconds[index]), self._replay.wall
        if wall:
            time = f"{wall.origin + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S}"
        else:
            time = f"{'−' * (seconds <= -1)}{timedelta(seconds=int(abs(seconds)))}"
        return f"{time} · " * self._replay.timed + f"frame {self._frames[index]}"

    def people(self, index: int) -> str:
        if not self._counted:
            return ""
        now = self._present[tables.WHOLE_AREA][index]
        return f"{now} {self._where} · {self._so_far[index]} so far"

    def zone(self, name: str, index: int) -> str:
        return self._zones[name] + (f": {self._present[name][index]}" if self._counted else "")

    def line(self, name: str, index: int) -> str:
        """Crossings along the line's arrow, and against it."""
        if not self._counted:
            return self._lines[name]
        along, against = (self._crossed[name, way][index] for way in (1, -1))
        return f"{self._lines[name]}: +{along} −{against}"

    def _count(self, site: Site, paths: pd.DataFrame) -> None:
        answers, times = Answers.of(site, [paths.sort_values("time")], ()), self._seconds.round(3)
        stays, crossings = answers.stays, answers.crossings

        def up_to_now(moments: pd.Series) -> np.ndarray:
            return np.sort(moments.to_numpy()).searchsorted(times, "right")

        zones = [tables.WHOLE_AREA, *site.zones]
        self._present = {zone: tables.people_at(stays, zone, times) for zone in zones}
        self._so_far = up_to_now(stays.groupby("track")["start"].min())
        self._crossed = {}
        for line, way in product(site.lines, (1, -1)):
            own = (crossings["line"] == line) & (crossings["direction"] == way)
            self._crossed[line, way] = up_to_now(crossings["time"][own])
