"""Clocks that cannot be right: one that was set back, and one in another time zone.

Either would be sorted into a recording that looks sound, with each person in it twice.
"""

from collections.abc import Callable, Collection, Mapping
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from sgccca.core.moments import summer_time_may_change
from sgccca.errors import InputError
from sgccca.io.own_rig.times import TimeColumn
from sgccca.utils.arrays import thinned

ZONE_STEP = 900.0  # seconds, of which all time zones are multiples
_BIN, _ZONES = 30.0, 26 * 4  # seconds in which a camera is active or not; steps between zones
_LEAST_PICTURES = 10
_MOST_STEPS_BACK = 3  # of a camera's rows, or one in a thousand; more show another order
_COMPARED = 40  # pairs of pictures, to learn how much boxes change
_SLIGHT = 0.5  # seconds by which rows may be logged out of turn


def require_forward(
    pictures: pd.DataFrame, camera: str, column: TimeColumn, boxes: Callable[[], np.ndarray]
) -> None:
    """Refuse a step back in one camera's rows, if that is the clock's doing and not their order's.

    Args:
        pictures: In the order of the file: `time`, `path`, `line`, and the number of `boxes`.
        camera: Its name.
        column: How the times were read.
        boxes: Reads those of the pictures, [rows, 4] x, y, w, h.
    """
    time = pictures["time"].to_numpy()
    steps, boxes = np.diff(time), cache(boxes)
    back = np.flatnonzero(steps < -_SLIGHT)
    if len(time) < _LEAST_PICTURES or len(back) > max(_MOST_STEPS_BACK, len(time) / 1000):
        return
    local = column.wall is not None and column.wall.origin.tzinfo is None
    for place in (*back, *np.flatnonzero(abs(steps - 3600) < 2)):
        before, after = time[place : place + 2]
        ends = (datetime(1970, 1, 1) + timedelta(seconds=t) for t in (before, after))
        summer = local and all(map(summer_time_may_change, ends)) and before - after < 3602
        again = time[place + 1 :].max() > time[: place + 1].min() + _SLIGHT
        if summer and (after < before or after % 3600 < 2):
            why = ", as when summer time begins or ends"
        elif column.period and again and before - after > column.period / 24:
            why = ", as on the next day, and its times have no date"
        elif after < before and _walk_on(boxes(), pictures["boxes"].to_numpy(), place):
            why = " while people walk on"
        else:
            continue
        way = "jumps ahead" if after > before else "is set back"
        raise InputError(
            f'the clock of camera "{camera}" {way} by {duration(steps[place])}{why}',
            "correct the times from here on, or write each with its date and zone, as in "
            "2025-10-26T02:00:00+01:00; if they are right, sort the rows by time",
            pictures["path"].iloc[place + 1],
            int(pictures["line"].iloc[place + 1]),
        )


def _walk_on(box: np.ndarray, counts: np.ndarray, place: int) -> bool:
    """Whether the picture after `place` differs from it as a next picture does, and no far one."""
    edges = np.append(0, counts.cumsum())

    def change(first: int, second: int) -> float:
        own, other = (box[edges[k] : edges[k + 1]][:200] for k in (first, second))
        return float(np.median(abs(own[:, None] - other).sum(2).min(1) / own[:, 3].clip(1)))

    some = thinned(np.arange(len(counts) - 1), _COMPARED)
    near = np.quantile([change(k, k + 1) for k in some], 0.75)
    far = np.median([change(k, (k + len(counts) // 2) % len(counts)) for k in some])
    return bool(change(place, place + 1) < min(2 * near, far / 2))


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
