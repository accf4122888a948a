"""Where each person was at each instant, and what that adds up to."""

import numpy as np
import pandas as pd

from sgccca.metrics.tracking import LONGEST_ABSENCE
from sgccca.tracking import motion
from sgccca.utils.arrays import NONE, ranges

OBSERVATION = np.dtype(
    [
        ("frame", "i8"),
        ("time", "f8"),
        ("label", "i4"),
        ("views", "i4"),
        ("measurement", "f4", 5),  # as `motion` has it
    ]
)

_STEP = 1.0  # seconds between the points of a path that is measured; finer ones add up jitter
_ABSENCE = LONGEST_ABSENCE + 1e-4  # times are rounded


def observations(boxes: np.ndarray) -> np.ndarray:
    """One record for each instant and label of these `TRACKED` records, apart from NONE."""
    tracked = np.flatnonzero(boxes["label"] != NONE)
    key = boxes["frame"].searchsorted(boxes["frame"][tracked]) << 32 | boxes["label"][tracked]
    _, first, views = np.unique(key, return_index=True, return_counts=True)
    seen, boxes = np.empty(len(first), OBSERVATION), boxes[tracked[first]]
    for name in ("frame", "time", "label"):
        seen[name] = boxes[name]
    seen["views"], seen["measurement"] = views, np.hstack([boxes["position"], boxes["covariance"]])
    return seen


def filtered(seen: np.ndarray) -> pd.DataFrame:
    """Online: the positions as they were given, for observations whose `label` is the person."""
    seen = seen[np.lexsort([seen["frame"], seen["label"]])]
    position = seen["measurement"][:, :2]
    return _table(seen["frame"], seen["time"], seen["label"], position, seen["views"])


def smoothed(seen: np.ndarray) -> pd.DataFrame:
    """Offline: positions from past and future, also in the gaps that a track has bridged."""
    frames, times = _instants(seen)
    order = np.lexsort([seen["frame"], seen["label"]])
    person, instant = seen["label"][order], frames.searchsorted(seen["frame"][order])
    opens = _opens_visit(person, times[instant])
    rows = np.where(np.roll(opens, -1), 1, np.roll(instant, -1) - instant)
    owner, instant = ranges(instant, rows)
    measured = rows.cumsum() - rows
    measurement, views = np.full((len(owner), 5), np.nan, "f4"), np.zeros(len(owner), np.int32)
    measurement[measured], views[measured] = seen["measurement"][order], seen["views"][order]
    position = motion.smoothed(times[instant], measurement, np.append(measured[opens], len(owner)))
    return _table(frames[instant], times[instant], person[owner], position, views)


def _instants(seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Frames and their times, with those filled in at the usual step in which nobody was seen."""
    frames, first = np.unique(seen["frame"], return_index=True)
    times, gaps = seen["time"][first], np.diff(frames)
    if len(gaps) == 0:
        return frames, times
    step = int(np.quantile(gaps, 0.5, method="lower"))
    count = np.where((gaps % step == 0) & (np.diff(times) <= _ABSENCE), gaps // step, 1)
    owner, steps = ranges(np.zeros_like(count), count)
    filled = np.append(frames[owner] + step * steps, frames[-1])
    return filled, np.interp(filled - frames[0], frames - frames[0], times)


def _opens_visit(person: np.ndarray, time: np.ndarray) -> np.ndarray:
    return (np.diff(person, prepend=NONE) != 0) | (np.diff(time, prepend=0) > _ABSENCE)


def _table(
    frame: np.ndarray, time: np.ndarray, person: np.ndarray, ground: np.ndarray, views: np.ndarray
) -> pd.DataFrame:
    x, y = ground.astype(float).T
    columns = {"frame": frame, "time": time, "track": person, "ground_x": x, "ground_y": y}
    return pd.DataFrame(columns | {"views": views}, copy=False)


def summarise(paths: pd.DataFrame) -> pd.DataFrame:
    """One row for each person of `paths`, which are sorted by track and time.

    Time and distance count within visits only: what happens out of sight is unknown.
    """
    person, time = paths["track"].to_numpy(), paths["time"].to_numpy()
    opens = _opens_visit(person, time)
    since = time - time[opens][opens.cumsum() - 1]
    measured = opens | np.roll(opens, -1) | (np.diff(since // _STEP, prepend=0) != 0)
    place = (paths["ground_x"] + 1j * paths["ground_y"]).to_numpy()[measured]
    walked = np.zeros(len(paths))
    walked[measured] = abs(np.diff(place, prepend=0))
    steps = {"seconds": np.diff(time, prepend=0), "metres": walked}
    rows = pd.DataFrame({k: np.where(opens, 0, v) for k, v in steps.items()}, copy=False)
    people = rows.assign(track=person, time=time, visits=opens, since=since).groupby("track")
    summary = people["time"].agg(first_time="min", last_time="max")
    summary["seconds_present"] = people["seconds"].sum()
    summary["metres_walked"] = (
        people["metres"].sum().where(paths.groupby("track")["ground_x"].count() > 0)
    )
    summary["visits"], summary["longest_visit"] = people["visits"].sum(), people["since"].max()
    return summary.reset_index()
