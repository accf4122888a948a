"""Where each person was at each instant, and what that adds up to."""

import numpy as np
import pandas as pd

from sgccca.tracking import motion
from sgccca.tracking.records import NONE, ROUNDING, Settings, leaders
from sgccca.utils.arrays import ranges

OBSERVATION = np.dtype(
    [
        ("frame", "i8"),
        ("time", "f8"),
        ("label", "i4"),
        ("views", "i4"),
        ("information", "f4", 5),
        ("position", "f8", 2),
    ]
)

_STEP = 1.0  # seconds between the points of a path that is measured; finer ones add up jitter


def observations(boxes: np.ndarray, label: np.ndarray) -> np.ndarray:
    """One record for each instant and `label` [N] of these `BOX` records, apart from NONE."""
    leader = leaders(boxes)
    first = np.flatnonzero((leader == np.arange(len(boxes))) & (label != NONE))
    seen = np.empty(len(first), OBSERVATION)
    for name in ("frame", "time", "position"):
        seen[name] = boxes[name][first]
    seen["label"], seen["views"] = label[first], np.bincount(leader)[first]
    for term in range(5):
        seen["information"][:, term] = np.bincount(leader, boxes["information"][:, term])[first]
    return seen


def filtered(seen: np.ndarray) -> pd.DataFrame:
    """Online: the Kalman filters' positions, for observations whose `label` is the person."""
    seen = seen[np.lexsort([seen["frame"], seen["label"]])]
    return _table(seen["frame"], seen["time"], seen["label"], seen["position"], seen["views"])


def smoothed(seen: np.ndarray, settings: Settings | None = None) -> pd.DataFrame:
    """Offline: positions from past and future, also in the gaps that a track has bridged."""
    settings = settings or Settings()
    frames, times = _instants(seen, settings.max_absence)
    order = np.lexsort([seen["frame"], seen["label"]])
    person, instant = seen["label"][order], frames.searchsorted(seen["frame"][order])
    opens = _opens_visit(person, times[instant], settings.max_absence)
    rows = np.where(np.roll(opens, -1), 1, np.roll(instant, -1) - instant)
    owner, instant = ranges(instant, rows)
    measured = rows.cumsum() - rows
    information, views = np.zeros((len(owner), 5)), np.zeros(len(owner), np.int32)
    information[measured], views[measured] = seen["information"][order], seen["views"][order]
    visits = np.append(measured[opens], len(owner))
    position = motion.smooth(times[instant], information, visits, settings)
    return _table(frames[instant], times[instant], person[owner], position, views)


def _instants(seen: np.ndarray, longest: float) -> tuple[np.ndarray, np.ndarray]:
    """Frames and their times, with those filled in at the usual step in which nobody was seen."""
    frames, first = np.unique(seen["frame"], return_index=True)
    times, gaps = seen["time"][first], np.diff(frames)
    if len(gaps) == 0:
        return frames, times
    step = int(np.quantile(gaps, 0.5, method="lower"))
    count = np.where((gaps % step == 0) & (np.diff(times) <= longest + ROUNDING), gaps // step, 1)
    owner, steps = ranges(np.zeros_like(count), count)
    filled = np.append(frames[owner] + step * steps, frames[-1])
    return filled, np.interp(filled - frames[0], frames - frames[0], times)


def _opens_visit(person: np.ndarray, time: np.ndarray, absence: float) -> np.ndarray:
    return (np.diff(person, prepend=NONE) != 0) | (np.diff(time, prepend=0) > absence + ROUNDING)


def _table(
    frame: np.ndarray, time: np.ndarray, person: np.ndarray, ground: np.ndarray, views: np.ndarray
) -> pd.DataFrame:
    x, y = ground.astype(float).T
    columns = {"frame": frame, "time": time, "track": person, "ground_x": x, "ground_y": y}
    return pd.DataFrame(columns | {"views": views}, copy=False)


def summarise(paths: pd.DataFrame, absence: float = Settings().max_absence) -> pd.DataFrame:
    """One row for each person of `paths`, which are sorted by track and time.

    Time and distance count within visits only: what happens out of sight is unknown.
    """
    person, time = paths["track"].to_numpy(), paths["time"].to_numpy()
    opens = _opens_visit(person, time, absence)
    since = time - time[opens][opens.cumsum() - 1]
    measured = opens | np.roll(opens, -1) | (np.diff(since // _STEP, prepend=0) != 0)
    place = (paths["ground_x"] + 1j * paths["ground_y"]).to_numpy()[measured]
    walked = np.zeros(len(paths))
    walked[measured] = abs(np.diff(place, prepend=0))
    steps = {"seconds": np.diff(time, prepend=0), "metres": walked}
    rows = pd.DataFrame({k: np.where(opens, 0, v) for k, v in steps.items()}, copy=False)
    people = rows.assign(track=person, time=time, visits=opens).groupby("track")
    summary = people["time"].agg(first_time="min", last_time="max")
    summary["seconds_present"] = people["seconds"].sum()
    summary["metres_walked"] = (
        people["metres"].sum().where(paths.groupby("track")["ground_x"].count() > 0)
    )
    return summary.assign(visits=people["visits"].sum()).reset_index()
