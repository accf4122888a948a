"""Clocks that cannot be right: one that was set back or forward, and one in another time zone.

Each would be sorted into a recording that looks sound, with each person in it twice.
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
_LEAST_JUMP, _JUMPS = 2.0, 3  # seconds; and how many of a camera's longest jumps are judged
_STRIDE, _LEAST_STRIDE = 1.0, 0.1  # seconds, in which a walker moves this share of their height
_HOUR, _MONTH = 3600.0, 30 * 86_400.0
_SUMMER = ", as when summer time begins or ends"
_CORRECT = (
    "correct the times from here on, or write each with its date and zone, as in "
    "2025-10-26T02:00:00+01:00; if they are right"
)

Picture = tuple[int, float]  # its camera and its time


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
    for place in back.tolist():
        before, after = time[place : place + 2]
        again = time[place + 1 :].max() > time[: place + 1].min() + _SLIGHT
        if _in_summer_change(column, before, after):
            why = _SUMMER
        elif column.period and again and before - after > column.period / 24:
            why = ", as on the next day, and its times have no date"
        elif _walk_on(boxes(), pictures["boxes"].to_numpy(), place):
            why = " while people walk on"
        else:
            continue
        raise InputError(
            f'the clock of camera "{camera}" is set back by {duration(steps[place])}{why}',
            f"{_CORRECT}, sort the rows by time",
            pictures["path"].iloc[place + 1],
            int(pictures["line"].iloc[place + 1]),
        )


def require_no_jump(
    pictures: pd.DataFrame,
    judged: Mapping[int, str],
    column: TimeColumn,
    numbered: bool,
    boxes_in: Callable[[set[Picture]], Mapping[Picture, np.ndarray]],
) -> None:
    """Refuse a gap in a camera's times that is no pause, since people cross it in mid-stride.

    Args:
        pictures: Of all cameras, in any order: `camera`, `time`, `path` and `line`.
        judged: The names of the cameras whose clocks the user has not stated.
        column: How the times were read.
        numbered: Whether there are frames. A jump of all cameras' times is then what the column
            is there to tell, as it is in seconds that count from the start.
        boxes_in: Reads those of some pictures, [rows, 4] x, y, w, h.
    """
    times = {int(str(k)): np.unique(own.dropna()) for k, own in pictures.groupby("camera")["time"]}
    times = {camera: own for camera, own in times.items() if len(own) >= _LEAST_PICTURES}
    jumps: dict[int, list[list[Picture]]] = {}  # by their seconds: each camera's four pictures
    suspect = set()  # the jumps whose length alone is suspect
    for camera in sorted(judged.keys() & times.keys()):
        own = times[camera]
        beyond = own[-1] - max((t[-1] for k, t in times.items() if k != camera), default=np.inf)
        steps = np.diff(own, append=own[0])  # rows that were sorted end where a clock fell back
        reach = max(round(_STRIDE / np.median(steps)), 1)
        for place in np.argsort(-abs(steps), kind="stable")[: _JUMPS + 1]:
            around = own.take(place + np.array([-reach, 0, 1, 1 + reach]), mode="wrap")
            step, (before, after) = steps[place], around[1:3]
            hourly = not column.relative and abs(abs(step) - _HOUR) < 2 and after % _HOUR < 2
            if hourly and step > 0 and _in_summer_change(column, before, after):
                _refuse_jump(pictures, judged[camera], (camera, after), step, _SUMMER)
            if hourly or abs(beyond - step) < _STRIDE:
                suspect.add(round(step))
            unexpected = (
                round(step) in suspect or step > _MONTH or not (numbered or column.relative)
            )
            in_view = (abs(np.diff(around)[::2]) < 3 * _STRIDE).all()
            if in_view and (hourly or (step > _LEAST_JUMP and unexpected)):
                jumps.setdefault(round(step), []).append([(camera, t) for t in around.tolist()])
    wanted = {picture for views in jumps.values() for four in views for picture in four}
    boxes = boxes_in(wanted) if wanted else {}
    for seconds, views in jumps.items():
        crosses = np.concatenate([_in_mid_stride(*map(boxes.__getitem__, four)) for four in views])
        # By chance, about one pause in a hundred looks like that in one camera.
        plain = len(views) > 1 and crosses.sum() >= max(3, len(crosses) / 2)
        if plain or (seconds in suspect and crosses.sum() >= max(1, len(crosses) / 4)):
            first = views[0][2]
            _refuse_jump(pictures, judged[first[0]], first, seconds, " while people walk on")


def _in_mid_stride(
    earlier: np.ndarray, last: np.ndarray, first: np.ndarray, later: np.ndarray
) -> np.ndarray:
    """For each walker in a gap's `last` picture, whether the `first` after it is their next."""
    centre = last[:, :2] + last[:, 2:] / 2

    def way_to(boxes: np.ndarray) -> np.ndarray:  # [last, 2] to the nearest, in heights
        ways = boxes[:, :2] + boxes[:, 2:] / 2 - centre[:, None]
        return ways[range(len(last)), (ways**2).sum(2).argmin(1)] / last[:, 3:].clip(1)

    back, across, ahead = map(way_to, (earlier, first, later))
    stride, gap = np.hypot(*back.T), np.hypot(*across.T)
    return ((gap < 0.7 * stride) & ((back * ahead).sum(1) < 0))[stride > _LEAST_STRIDE]


def _refuse_jump(pictures: pd.DataFrame, name: str, after: Picture, step: float, why: str) -> None:
    first = pictures[(pictures["camera"] == after[0]) & (pictures["time"] == after[1])].iloc[0]
    way = "jumps ahead" if step > 0 else "is set back"
    raise InputError(
        f'the clock of camera "{name}" {way} by {duration(step)}{why}',
        f"{_CORRECT}, give the cameras time_offset: 0",
        first["path"],
        int(first["line"]),
    )


def _in_summer_change(column: TimeColumn, before: float, after: float) -> bool:
    if column.wall is None or column.wall.origin.tzinfo or abs(before - after) > _HOUR + 2:
        return False
    ends = (datetime(1970, 1, 1) + timedelta(seconds=time) for time in (before, after))
    return all(map(summer_time_may_change, ends))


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


def require_one_zone(
    times: Mapping[str, np.ndarray], confirmed: Collection[str], file: Path
) -> None:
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
        trusted = name == middle or name in confirmed or middle in confirmed
        alone = all(_gap(times[name], times[other]) > 0 for other in judged if other != name)
        if not trusted and (ahead := _clock_ahead(times[name], times[middle], alone)):
            way = "ahead of" if ahead > 0 else "behind"
            why = "as in another time zone" if ahead % ZONE_STEP == 0 else "and shares no moment"
            raise InputError(
                f'the clock of camera "{name}" is {duration(ahead)} {way} that of "{middle}", '
                f"{why}",
                f"give it time_offset: {ahead:.10g} in rig.yaml, or time_offset: 0 if it did "
                "record at another time",
                file,
            )


def _clock_ahead(own: np.ndarray, other: np.ndarray, alone: bool) -> float:
    """The seconds that bring two cameras' times together far better than they lie; else 0.

    `alone` says that the first shares no moment with any camera.
    """
    mine, theirs = (np.unique(np.unique(t // _BIN)[:, None] + [-1, 0, 1]) for t in (own, other))

    def mismatch(seconds: float) -> float:
        both = np.isin(mine - seconds // _BIN, theirs, assume_unique=True).sum()
        return float(1 - both / (len(mine) + len(theirs) - both))

    zones = ZONE_STEP * np.arange(-_ZONES, _ZONES + 1)
    zones = zones[(zones > own[0] - other[-1] - _BIN) & (zones < own[-1] - other[0] + _BIN)]
    if len(zones) and mismatch(best := min(zones, key=mismatch)) < 0.3 * mismatch(0):
        return float(best)
    shorter, longer = sorted([own[-1] - own[0], other[-1] - other[0]])
    apart = alone or _gap(own, other) > max(longer, 2 * _BIN)
    return round(float(own[0] - other[0]), 3) if apart and shorter > longer / 2 else 0.0


def _gap(own: np.ndarray, other: np.ndarray) -> float:
    return float(max(own[0] - other[-1], other[0] - own[-1]))


def duration(seconds: float) -> str:
    """Its size in words, such as "2 hours"."""
    seconds = abs(seconds)
    unit, length = (
        ("hour", 3600) if seconds > 3590 else ("minute", 60) if seconds > 119 else ("", 1)
    )
    count = f"{seconds / length:.3g}" if seconds < 999 * length else f"{seconds / length:,.0f}"
    return f"{count} {unit or 'second'}{'' if count == '1' else 's'}"
