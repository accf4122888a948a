"""Clocks that cannot be right: one that was set back, and one in another time zone.

Either would be sorted into a recording that looks sound, with each person in it twice.
"""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from sgccca.core.moments import summer_time_may_change
from sgccca.core.recording import BOX_COLUMNS
from sgccca.errors import InputError

ZONE_STEP = 900.0  # seconds, of which all time zones are multiples
_BIN, _ZONES = 30.0, 26 * 4  # seconds in which a camera is active or not; steps between zones
_LEAST_PICTURES = 10
_MOST_STEPS_BACK = 3  # of a camera's rows; more show that they are sorted by something else
_AROUND = 3  # pictures on either side of a step, in case a box is missing from one
_WALKING_ON = 3.0  # times the usual change of the boxes from one picture to the next
_SLIGHT = 0.5  # seconds by which rows may be logged out of turn


def require_forward(pictures: pd.DataFrame, camera: str, dated: bool) -> None:
    """Refuse a step back in one camera's rows, if that is the clock's doing and not their order's.

    It is if people walk on across the step, or if summer time ends then.

    Args:
        pictures: In the order of the file: `time`, `path`, `line`, `boxes`, and the boxes' sums.
        camera: Its name.
        dated: Whether `time` counts local time from 1970.
    """
    time = pictures["time"].to_numpy()
    steps = np.diff(time)
    back = np.flatnonzero(steps < -_SLIGHT)
    if len(time) < _LEAST_PICTURES or len(back) > _MOST_STEPS_BACK:
        return
    for place in (*back, *np.flatnonzero(abs(steps - 3600) < 2)):
        ends = (
            datetime(1970, 1, 1) + timedelta(seconds=t) for t in time[place : place + 2] * dated
        )
        summer = all(map(summer_time_may_change, ends)) and abs(steps[place]) < 3602
        if steps[place] > 0:
            faulty = summer and time[place + 1] % 3600 < 2
        else:
            faulty = summer or _walk_on(pictures, place)
        if faulty:
            way = "jumps ahead" if steps[place] > 0 else "is set back"
            why = ", as when summer time begins or ends" if summer else " while people walk on"
            raise InputError(
                f'the clock of camera "{camera}" {way} by {duration(steps[place])}{why}',
                "correct the times from here on, or write each with its zone, as in "
                "2025-10-26T02:00:00+01:00; if they are right, sort the rows by time",
                pictures["path"].iloc[place + 1],
                int(pictures["line"].iloc[place + 1]),
            )


def _walk_on(pictures: pd.DataFrame, place: int) -> bool:
    """Whether the boxes after the picture at `place` continue those up to it."""
    sums, count = pictures[BOX_COLUMNS].to_numpy(), pictures["boxes"].to_numpy()
    changes = abs(np.diff(sums, axis=0)).sum(1)[np.diff(count) == 0]
    usual = np.quantile(changes, 0.75) if len(changes) else 0
    before, after = slice(max(place + 1 - _AROUND, 0), place + 1), slice(place + 1, None)
    change = abs(sums[before, None] - sums[after][:_AROUND]).sum(2)
    alike = count[before, None] == count[after][:_AROUND]
    return bool((alike & (change < _WALKING_ON * usual)).any())


def require_one_zone(times: Mapping[str, np.ndarray], vouched: Collection[str], file: Path) -> None:
    """Refuse a camera that is active when the others are, but by another clock.

    Args:
        times: By camera, the rising seconds of its pictures.
        vouched: The cameras whose clocks the user has stated.
        file: The rig's.
    """
    judged = [name for name, own in times.items() if len(own) >= _LEAST_PICTURES]
    if len(judged) < 2:
        return
    middle = sorted(judged, key=lambda name: times[name][0])[(len(judged) - 1) // 2]
    for name in judged:
        trusted = name == middle or name in vouched or middle in vouched
        if not trusted and (ahead := _clock_ahead(times[name], times[middle])):
            way = "ahead of" if ahead > 0 else "behind"
            why = "as in another time zone" if ahead % ZONE_STEP == 0 else "and shares no moment"
            raise InputError(
                f'the clock of camera "{name}" is {duration(ahead)} {way} that of "{middle}", '
                f"{why}",
                f"give it time_offset: {ahead:.10g} in rig.yaml, or time_offset: 0 if it did "
                "record at another time",
                file,
            )


def _clock_ahead(own: np.ndarray, other: np.ndarray) -> float:
    """The seconds that bring two cameras' times together far better than they lie; else 0."""
    mine, theirs = (np.unique(np.unique(t // _BIN)[:, None] + [-1, 0, 1]) for t in (own, other))

    def mismatch(seconds: float) -> float:
        both = np.isin(mine - seconds // _BIN, theirs, assume_unique=True).sum()
        return float(1 - both / (len(mine) + len(theirs) - both))

    zones = ZONE_STEP * np.arange(-_ZONES, _ZONES + 1)
    zones = zones[(zones > own[0] - other[-1] - _BIN) & (zones < own[-1] - other[0] + _BIN)]
    if len(zones) and mismatch(best := min(zones, key=mismatch)) < 0.3 * mismatch(0):
        return float(best)
    shorter, longer = sorted([own[-1] - own[0], other[-1] - other[0]])
    apart = max(own[0] - other[-1], other[0] - own[-1]) > max(longer, 2 * _BIN)
    return round(float(own[0] - other[0]), 3) if apart and shorter > longer / 2 else 0.0


def duration(seconds: float) -> str:
    """Its size in words, such as "2 hours"."""
    seconds = abs(seconds)
    unit, length = (
        ("hour", 3600) if seconds > 3590 else ("minute", 60) if seconds > 119 else ("", 1)
    )
    count = f"{seconds / length:.3g}" if seconds < 999 * length else f"{seconds / length:,.0f}"
    return f"{count} {unit or 'second'}{'' if count == '1' else 's'}"
