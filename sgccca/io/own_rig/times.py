"""A column `time` as seconds: numbers in any unit, dates as tools and spreadsheets save them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Self
from unicodedata import normalize

import numpy as np
import pandas as pd

from sgccca.core.clock import WallClock
from sgccca.core.moments import moment_in, unix_time
from sgccca.errors import warn
from sgccca.io.tables import Table

DAY, _HOUR = 86_400.0, 3_600.0
_PER_SECOND = {
    "ms(ecs?)?|milli(s|sec(ond)?s?)": 1e3,
    "[uμ]s(ecs?)?|micro(s|sec(ond)?s?)": 1e6,
    "ns(ecs?)?|nano(s|sec(ond)?s?)": 1e9,
    "min(ute)?s?": 1 / 60,
    "h(ou)?rs?|h": 1 / _HOUR,
    "d(ays?)?": 1 / DAY,
    "s|sec(ond)?s?|unix|epoch|posix|utc": 1.0,
}
_UNIX = 1e9, 4e9  # seconds, from 2001 to 2096
_SERIAL = 36_526, 73_051  # a spreadsheet's days, from 2000 to 2099
_SERIAL_OF_1970 = 25_569
_STEP_IN_DAYS = 0.004 / DAY, 8 / DAY  # in seconds, that would be over 10,000 pictures a second
_WRITTEN = re.compile(
    r"'?(?:0 days |(?P<date>.*\d[.日]?)(?:t|,? +|_))??(?P<a>\d{1,3}):(?P<b>\d\d?)(?::(?P<c>\d\d?))?"
    r"(?:[.,](?P<fraction>\d+)|:(?P<milli>\d{3}))? *(?:(?P<half>[ap])\.? ?m\.?)?"
    r" *(?P<utc>z|utc|gmt)? *(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +")
_DOTTED = re.compile(r"(?<= )(\d\d?)\.(\d\d)\.(?=\d\d(?!\d))")  # 10.00.30, after a date
_COMPACT = re.compile(r"20\d\d[01]\d[0-3]\d{7}(\d{3}|\.\d+)?")  # a date and time, and no number
_NAMED = [f"{day} {year}" for day in ("%d %b", "%d %B", "%b %d", "%B %d") for year in ("%Y", "%y")]


@dataclass(frozen=True)
class _Cell:
    """One time in words. A date such as 01/06/2025 has two readings."""

    seconds: float = np.nan  # with the day first
    month_first: float = np.nan
    period: float = 0.0  # after which a clock without a date begins anew
    zone: tzinfo | None = None

    @property
    def is_read(self) -> bool:
        return not (np.isnan(self.seconds) and np.isnan(self.month_first))


@dataclass(frozen=True)
class TimeColumn:
    """How to read the column. Only all of its rows together can show that.

    Args:
        scale: Seconds in one of the numbers, after any unit in the heading.
        shift: Seconds that are added after that.
        month_first: Whether 01/06/2025 is in January.
        period: After which the clock begins anew, if it does in this recording.
        cut: The times before this one belong to the second period.
        wall: Set if the column gives dates.
        relative: Whether it counts from the start of the recording.
    """

    scale: float = 1.0
    shift: float = 0.0
    month_first: bool = False
    period: float = 0.0
    cut: float = -np.inf
    wall: WallClock | None = None
    relative: bool = True

    @classmethod
    def of(cls, rows: pd.DataFrame, samples: Iterable[Table], fps: float | None = None) -> Self:
        """From `camera` and the `readings` of every picture, in the order of the file."""
        timed = [table for table in samples if "time" in table]
        cells = (cell for table in timed for cell in _cells(table)[1])
        cell = next((cell for cell in cells if cell.is_read), None)
        if cell is None:
            column = cls._of_numbers(rows, fps)
        elif cell.period:
            column = cls(period=cell.period, relative=False)
        else:
            column = cls._of_dates(rows, cell.zone, timed[0])
        if column.wall is None:
            seconds = column.settled(rows).dropna()
            column = column._unwrapped(seconds, rows["camera"][seconds.index])
        return column

    def settled(self, readings: pd.DataFrame) -> pd.Series:
        seconds = readings["month_first" if self.month_first else "seconds"]
        if self.scale != 1 or self.shift:  # the digits beyond are a spreadsheet's rounding
            seconds = (seconds * self.scale + self.shift).round(3 if self.scale == DAY else 6)
        return seconds + self.period * (seconds < self.cut)

    def seconds(self, table: Table) -> np.ndarray:
        """[rows]; NaN where a cell gives no time."""
        return self.settled(readings(table)).to_numpy()

    @classmethod
    def _of_numbers(cls, rows: pd.DataFrame, fps: float | None) -> Self:
        pictures = rows[["camera", "seconds"]].dropna().drop_duplicates().sort_values("seconds")
        step, middle = (
            pictures.groupby("camera")["seconds"].diff().median(),
            rows["seconds"].median(),
        )
        for scale in (1.0, 1e-3, 1e-6, 1e-9):
            if _UNIX[0] < middle * scale < _UNIX[1] and not step * scale > _HOUR:
                return cls(scale, wall=WallClock(datetime(1970, 1, 1, tzinfo=UTC)), relative=False)
        if _STEP_IN_DAYS[0] < step < _STEP_IN_DAYS[1]:
            if _SERIAL[0] < middle < _SERIAL[1]:
                local = WallClock(datetime(1970, 1, 1))
                return cls(DAY, -_SERIAL_OF_1970 * DAY, wall=local, relative=False)
            if middle < 1 and pictures["seconds"].min() > 1000 * step:
                return cls(DAY, period=DAY, relative=False)
        # Nobody is followed in steps of a thousand frames.
        return cls(1e-3 if fps and 900 < step * fps < 1e5 else 1.0)

    @classmethod
    def _of_dates(cls, rows: pd.DataFrame, zone: tzinfo | None, table: Table) -> Self:
        """The order of day and month is that which reads every cell, in the shortest time."""
        both = rows[["seconds", "month_first"]]
        day, month = zip(both.isna().sum(), (both.max() - both.min()).round(), strict=True)
        if day == month and not both["seconds"].equals(both["month_first"]):
            warn(
                f"{table.path}: its dates may begin with the day or with the month, so times count "
                "from midnight and the outputs have no dates; write them as 2025-06-30"
            )
            return cls(shift=-(both["seconds"].min() // DAY) * DAY, relative=False)
        wall = WallClock(datetime.fromtimestamp(0, zone) if zone else datetime(1970, 1, 1))
        return cls(month_first=month < day, wall=wall, relative=False)

    def _unwrapped(self, seconds: pd.Series, camera: pd.Series) -> Self:
        """With the place at which a clock without a date passes midnight.

        That is its longest pause, among those that the order of the rows allows. Rows that are
        sorted cannot show midnight, and pass it if they come close to it on both sides.
        """
        period = self.period or DAY
        if not len(seconds) or seconds.min() < 0 or seconds.max() > period:
            return self
        steps = seconds.groupby(camera).diff()
        times, wraps = np.unique(seconds), steps < -period / 2
        pauses, around = np.diff(times), times[0] + period - times[-1]
        ordered = ((steps < 0) & ~wraps).sum() <= 0.05 * (steps > 0).sum()
        if wraps.any() and ordered and (self.period or around < 60):
            own = seconds[camera.isin(camera[wraps])].groupby(camera)
            allowed = (times[:-1] >= own.last().max()) & (times[1:] <= own.first().min())
            if allowed.any() and wraps.groupby(camera).sum().max() == 1:
                cut = times[1:][(pauses * allowed).argmax()]
                return replace(self, period=period, cut=float(cut))
        if self.period and around < period / 24 and pauses.max(initial=0) > max(2 * around, 60):
            return replace(self, cut=float(times[pauses.argmax() + 1]))
        return self


def readings(table: Table) -> pd.DataFrame:
    """Each row's `seconds`, before `TimeColumn` settles them, also with the `month_first`."""
    seconds = other = np.full(len(table), np.nan)
    if "time" in table:
        index, cells = _cells(table)
        if cells:
            seconds, other = np.array([(c.seconds, c.month_first) for c in cells])[index].T
        elif not np.isnan(seconds := table.numbers_or_nan("time")).all():
            seconds = other = seconds / per_second(table)
    return pd.DataFrame({"seconds": seconds, "month_first": other})


def per_second(table: Table) -> float:
    """How many of the unit that the heading of `time` names make a second."""
    unit = table.unit("time")
    words = re.findall(r"[^\W\d_]+", unit)
    for spelling, count in _PER_SECOND.items():
        if any(re.fullmatch(spelling, word) for word in words):
            return count
    if words:
        warn(f'{table.path}: the unit "{unit[:30]}" of time is unknown, and is taken for seconds')
    return 1.0


def require_times(table: Table, seconds: np.ndarray) -> np.ndarray:
    """The `seconds` of the table's rows, if every row has them."""
    if np.isnan(seconds).any() and ":" not in table.text("time")[0]:
        table.numbers("time")  # which says what is wrong with the number
    fix = "write seconds, or a time such as 2025-06-30T14:03:07.120"
    table.refuse(np.isnan(seconds), "time is neither a number nor a date and time", fix)
    return seconds


def read_seconds(table: Table) -> np.ndarray:
    """[rows] the `time` of a whole table, in which every row needs one."""
    table.require("time")
    rows = readings(table).assign(camera=table.labels("camera")[0] if "camera" in table else 0)
    return require_times(table, TimeColumn.of(rows, [table]).settled(rows).to_numpy())


def _cells(table: Table) -> tuple[np.ndarray, list[_Cell]]:
    """[rows] indices into the distinct times, or no times if the column is one of numbers."""
    first = table.take(np.arange(min(len(table), 100)))
    if not len(table):
        return np.arange(0), []
    counts = first.numbers_or_nan("time")
    compact = counts[0] > 1e13 and _COMPACT.fullmatch(first.text("time")[0])
    if not (compact or np.isnan(counts).all()):
        return np.arange(0), []
    index, written = table.labels("time")
    cells = [_cell(text) for text in written]
    if "date" in table and any(cell.period == DAY for cell in cells):
        both, dated = pd.factorize(table.text("date") + " " + table.text("time"))
        if _cell(dated[0]).is_read:
            index, cells = both, [_cell(text) for text in dated]
    return index, cells if any(cell.is_read for cell in cells) else []


def _cell(text: str) -> _Cell:
    plain = _WEEKDAY.sub("", normalize("NFKC", text[:80]).lower())
    found = _WRITTEN.fullmatch(_DOTTED.sub(r"\1:\2:", plain))
    if not found:
        moment = None if text.isdigit() and not _COMPACT.fullmatch(text) else moment_in(text[:80])
        return (
            _Cell(unix_time(moment), unix_time(moment), 0.0, moment.tzinfo) if moment else _Cell()
        )
    first, second, third = (int(found[part] or 0) for part in "abc")
    fraction = float(f"0.{found['fraction'] or found['milli'] or 0}")
    if second > 59 or third > 60 or int(found["hours"] or 0) > 23:
        return _Cell()
    if found["fraction"] and not (found["c"] or found["date"]):  # a spreadsheet's mm:ss.0
        seconds = 60 * first + second + fraction
        return _Cell(seconds, seconds, _HOUR)
    if found["half"]:
        first = first % 12 + 12 * (found["half"] == "p")
    east = int(f"{found['sign'] or ''}1") * (
        _HOUR * int(found["hours"] or 0) + 60 * (int(found["minutes"] or 0) % 60)
    )
    zone = timezone(timedelta(seconds=east)) if found["utc"] or found["sign"] else None
    seconds = _HOUR * first + 60 * second + third + fraction - east
    if not found["date"]:
        seconds = seconds % DAY if east else seconds
        return _Cell(seconds, seconds, DAY)
    day_first, month_first = _midnights(found["date"])
    return _Cell(day_first + seconds, month_first + seconds, 0.0, zone)


@lru_cache(maxsize=4096)
def _midnights(date: str) -> tuple[float, float]:
    """With the day first, and with the month first. Dates with points never begin with a month."""
    words = " ".join(re.findall(r"\d+|[a-z]+", date))

    def read(*forms: str) -> float:
        for form in (*forms, "%Y %m %d", *_NAMED, *["%Y%m%d"] * (len(words) == 8)):
            with suppress(ValueError):
                return unix_time(datetime.strptime(words, form))
        return np.nan

    day_first = read("%d %m %Y", "%d %m %y")
    return day_first, day_first if "." in date else read("%m %d %Y", "%m %d %y")
