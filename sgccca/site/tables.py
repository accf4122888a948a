"""The counter's events as tables: stays, crossings and occupancy."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from sgccca.site.counter import Event

WHOLE_AREA = ""  # in a column `zone`


def stays(events: Iterable[Event]) -> pd.DataFrame:
    """`track, zone, start, end, seconds`, by start. A visit to the area is one in `WHOLE_AREA`.

    A person's events must be in their order, and a stay that has not ended is left out.
    """
    opened, rows = {}, []
    for event in events:
        key = event.track, event.zone or WHOLE_AREA
        if event.type in ("appeared", "entered"):
            opened[key] = event.time
        elif event.type in ("left", "exited") and key in opened:
            rows.append((*key, opened.pop(key), event.time))
    kinds = {"track": int, "zone": object, "start": float, "end": float}
    table = pd.DataFrame(rows, columns=list(kinds)).astype(kinds).round(3)
    table["seconds"] = (table["end"] - table["start"]).round(3)
    return table.sort_values(["start", "track", "zone"], ignore_index=True)


def crossings(events: Iterable[Event]) -> pd.DataFrame:
    """`track, line, time, direction`, by time."""
    rows = [(e.track, e.line, e.time, e.direction) for e in events if e.type == "crossed"]
    kinds = {"track": int, "line": object, "time": float, "direction": int}
    table = pd.DataFrame(rows, columns=list(kinds)).astype(kinds).round(3)
    return table.sort_values(["time", "track", "line"], ignore_index=True)


def people_at(stays: pd.DataFrame, zone: str, times: np.ndarray) -> np.ndarray:
    """[T] how many are in the zone at each time, from a stay's start to its end inclusive."""
    own = stays[stays["zone"] == zone]
    start, end = (np.sort(own[column].to_numpy()) for column in ("start", "end"))
    return start.searchsorted(times, "right") - end.searchsorted(times, "left")


def occupancy(stays: pd.DataFrame, zones: Sequence[str], times: np.ndarray) -> pd.DataFrame:
    """`time, zone, people`: at each time, one row for the whole area and one for each zone."""
    names = [WHOLE_AREA, *zones]
    people = np.column_stack([people_at(stays, name, times) for name in names])
    zone = np.tile(np.array(names, object), len(times))
    return pd.DataFrame({"time": times.repeat(len(names)), "zone": zone, "people": people.ravel()})


def whole_seconds(stretches: np.ndarray) -> np.ndarray:
    """Those within stretches [K, 2], at which occupancy is taken; or else the first moment."""
    times = np.concatenate([np.arange(np.ceil(start), end) for start, end in stretches])
    return times + 0.0 if len(times) else stretches[0, :1]
