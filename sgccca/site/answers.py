"""A whole recording's paths, counted in one pass whose memory does not grow with their rows."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sgccca.errors import note, warn
from sgccca.metrics.tracking import LONGEST_ABSENCE
from sgccca.site import tables
from sgccca.site.counter import Counter, Event
from sgccca.site.counting import least_stay
from sgccca.site.layout import Site

CELL = 0.1  # metres, the side of a square of the floor
PATH_COLUMNS = ["time", "track", "ground_x", "ground_y"]


@dataclass(frozen=True, eq=False)
class Answers:
    """Who was where in a site, and for how long."""

    site: Site
    stays: pd.DataFrame  # as `tables.stays`, with the visits to the whole area
    crossings: pd.DataFrame
    cells: np.ndarray  # [K, 2] the middles of the squares of the area where people were
    seconds: np.ndarray  # [K] that they spent there
    moments: np.ndarray  # one of each second in which anyone was tracked, and the last

    @classmethod
    def of(cls, site: Site, paths: Iterable[pd.DataFrame], people: Collection[int]) -> Self:
        """`paths` are runs of rows with `PATH_COLUMNS`, by time, and `people` those who count."""
        counter, events = None, list[Event]()
        heat, moments = _heat(site, pd.DataFrame(columns=PATH_COLUMNS, dtype=float)), np.empty(0)
        for rows in filter(len, paths):
            time = rows["time"].to_numpy()
            counter = counter or Counter(site, least_stay=least_stay(np.ptp(time)))
            events += counter.update(time, rows["track"], rows[["ground_x", "ground_y"]])
            heat = heat.add(_heat(site, rows[rows["track"].isin(people)]), fill_value=0)
            moments = np.union1d(moments, time[np.diff(time // 1, prepend=np.nan) != 0])
            moments = np.union1d(moments, time[-1:])
        events += counter.finish() if counter else []
        cells = heat.index.to_frame().to_numpy(float) * CELL
        found = tables.stays(events), tables.crossings(events)
        return cls(site, *found, cells, heat.to_numpy(float), moments)

    @property
    def visits(self) -> pd.DataFrame:
        return self.stays[self.stays["zone"] == tables.WHOLE_AREA]

    @property
    def zone_stays(self) -> pd.DataFrame:
        return self.stays[self.stays["zone"] != tables.WHOLE_AREA]


def remark_on_layout(site: Site) -> None:
    """Say what is allowed, and most likely a mistake."""
    if np.linalg.det(site.to_map) * site.handedness > 0:
        note("the plan is a mirror image of what the cameras see; two of its points may be swapped")
    for name, zone in site.zones.items():
        if (share := site.outside(zone)) > 0.5:
            where = "outside" if share > 0.995 else "mostly outside"
            warn(f'zone "{name}" lies {where} the area, and only people in the area are counted')


def _heat(site: Site, rows: pd.DataFrame) -> pd.Series:
    step = rows.groupby("track")["time"].diff()
    ground = rows[["ground_x", "ground_y"]]
    kept = (step <= LONGEST_ABSENCE + 1e-4) & site.holds(ground.to_numpy())
    cell = (ground[kept] / CELL).round()
    return step[kept].groupby([cell["ground_x"], cell["ground_y"]]).sum()
