"""A rig's clock: the instant and the time of each row of its boxes.

A picture's time comes from the first of these that the rig has: a column `time`, the stamps of its
footage under any stated `fps`, or `fps` alone. Without any, frame numbers are all there is.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NoReturn

import numpy as np
import pandas as pd

from sgccca.core.clock import Clock, WallClock
from sgccca.errors import InputError, warn
from sgccca.io.own_rig import footage
from sgccca.io.own_rig.boxes import read_boxes
from sgccca.io.own_rig.clock_faults import (
    ZONE_STEP,
    Picture,
    duration,
    require_forward,
    require_no_jump,
    require_one_zone,
)
from sgccca.io.own_rig.config import RigConfig
from sgccca.io.own_rig.times import TimeColumn, per_second, readings, require_times
from sgccca.io.tables import Table

# Every chunk of the boxes, with each row's camera and the number of a camera's first picture.
Rows = Callable[[], Iterable[tuple[Table, np.ndarray, int]]]

BY_COLUMN = "the time column"
_APART = 2.0  # intervals by which the times of one frame may differ
_SKEW = 0.5  # seconds by which the clocks of cameras with equal frames may differ for good
_BLOCKS, _LEAST_BLOCK = 50, 3  # of frames, whose medians even out the stamps' jitter
_SAME_RATE = 0.05  # relative difference
_MOST_STEPS_BACK = 1000  # in a chunk whose order is worth keeping


class RigClock:
    """Reads the boxes' times once, if matching them needs that.

    Args:
        config: The rig as stated.
        samples: The first rows of each file of boxes.
        rows: Gives all of them.

    Attributes:
        config: The rig with the rates and the starts that hold, and with its pictures' frames.
        source: What gives the times, in words; empty if nothing does.
        wall: Set if their date is known.
        matched: Set if pictures are matched by their times, and not by their numbers.
        counts_frames: Whether instants are frames of a steady rate, so that `frame_offset` applies.
        repeats: Whether some pictures show a moment again, where a recorder's files overlap.
    """

    def __init__(self, config: RigConfig, samples: Sequence[Table], rows: Rows) -> None:
        self.config, self.source = config, ""
        self.wall: WallClock | None = None
        self.matched: Clock | None = None
        self.counts_frames, self.repeats = True, False
        self._column: TimeColumn | None = None
        self._shifts = np.zeros(len(config.cameras))  # seconds, added to the column's
        self._numbered = all("frame" in table or "time" not in table for table in samples)
        timed = any(readings(table).notna().any(axis=None) for table in samples)
        for table in () if timed or not self._numbered else samples:
            if "time" in table and len(rows_at_fault := np.flatnonzero(~table.blank("time"))):
                warn(str(table.error(rows_at_fault[0], "time cannot be read", "it is not used")))
        if timed or config.time_tolerance or not self._numbered:
            self._by_column(samples, rows)
        else:
            _refuse_stamps_as_frames(samples, config)
            self._by_stamps(rows)

    def place(self, table: Table, camera: np.ndarray, first: int) -> dict[str, np.ndarray]:
        """[rows] `frame`, `time` if there is any, and whether the picture is `repeated`."""
        repeated = np.zeros(len(table), bool)
        if self._column:
            time = self._column.seconds(table) + self._shifts[camera]
            if self.matched:
                frame = self.matched.instants(time, camera)
            else:
                frame = table.integers("frame") - first - self._offsets[camera]
            return {"frame": frame, "time": time, "repeated": repeated}
        number = table.integers("frame") - first
        if self.matched:
            time = np.empty(len(table))
            for index in np.unique(camera):
                own = camera == index
                time[own] = self._stamps.seconds(index, number[own])
                repeated[own] = self._stamps.cameras[index].repeats(number[own])
            frame = self.matched.instants(time, camera)
        else:
            time = (number - self._offsets[camera]) / footage.rates(self.config)[camera]
            frame = footage.even_frames(self.config, camera, number)
        return {"frame": frame, "repeated": repeated} | ({"time": time} if self.source else {})

    @property
    def dates_rows(self) -> bool:
        """Whether the column `time` itself gives the dates."""
        return bool(self._column and self._column.wall)

    def require_seconds(self) -> None:
        """For an output that means nothing without them."""
        if not self.source:
            refuse_without_rate(self.config)

    def stamped(self, table: pd.DataFrame, *columns: str) -> pd.DataFrame:
        """An output with these columns of seconds: empty if guessed, and with any dates beside."""
        if not self.source:
            return table.assign(**dict.fromkeys(columns, np.nan))
        return self.wall.twinned(table, *columns) if self.wall else table

    @property
    def _offsets(self) -> np.ndarray:
        return np.array([camera.frame_offset for camera in self.config.cameras])

    def _by_stamps(self, rows: Rows) -> None:
        stated, self._stamps = self.config.fps, footage.read_stamps(self.config)
        self.config, cameras = self._stamps.config, self._stamps.cameras
        if self.config.fps:
            uneven = any(own.ticks is not None for own in cameras)
            self.source = "the stated fps" if stated and not uneven else "the videos"
            self.wall = footage.wall_clock(self.config)
        if self._stamps.even:
            return
        seen = [[np.arange(0)] for _ in cameras]
        for table, camera, first in rows():
            number = table.integers("frame") - first
            for index in np.unique(camera):
                seen[index].append(np.unique(number[camera == index]))
        boxed = [np.unique(np.concatenate(own)) for own in seen]
        fresh = [own[~stamps.repeats(own)] for own, stamps in zip(boxed, cameras, strict=True)]
        self.repeats = sum(map(len, fresh)) < sum(map(len, boxed))
        times = [self._stamps.seconds(index, own) for index, own in enumerate(fresh)]
        numbers = {camera.name: own for camera, own in zip(self.config.cameras, fresh, strict=True)}
        self._match(times, numbers, None, self.config.fps or 1.0)

    def _by_column(self, samples: Sequence[Table], rows: Rows) -> None:
        config, pictures = self.config, _pictures(rows, self._numbered)
        if all("time" not in table for table in samples):
            samples[0].require("time")
        self._column = column = TimeColumn.of(pictures, samples, config.fps)
        self.source, self.wall = BY_COLUMN, column.wall
        if column.relative:  # each camera's times count from its start
            self._shifts, self.wall = footage.delays(config), footage.wall_clock(config)
        else:
            self._shifts = -np.array([config.time_offsets.get(c.name, 0.0) for c in config.cameras])
        pictures["time"] = column.settled(pictures) + self._shifts[pictures["camera"]]
        complete = bool(pictures["time"].notna().all())
        judged = {
            k: c.name for k, c in enumerate(config.cameras) if c.name not in config.time_offsets
        }
        boxes_in = partial(_boxes_in, rows, column, self._shifts.copy())
        if self._numbered:
            self._weigh_stated_rate(pictures.dropna(subset="time"), samples[0])
        if self._numbered and not config.time_tolerance and not self._disagree(pictures, complete):
            self.config = replace(self.config, camera_fps={})
        else:
            for table, _, _ in () if complete else rows():
                require_times(table, column.seconds(table))
            self._match_column(pictures, samples, rows)
        require_no_jump(pictures, judged, column, self._numbered, boxes_in)

    def _weigh_stated_rate(self, pictures: pd.DataFrame, table: Table) -> None:
        """An `fps` that the times contradict is dropped."""
        config, ticks = self.config, pictures.groupby(["camera", "time"])["number"].min()
        steps = ticks.reset_index("time").groupby("camera").diff()
        steps = steps[steps["number"] > 0]
        if not config.fps or not len(steps):
            return
        stamped = steps["number"] / steps["time"]
        stated = footage.rates(config)[steps.index]
        least, most = np.quantile(stamped / stated, [0.02, 0.98])
        # Under matching by time, a higher rate only numbers the instants: pictures may be lost.
        if least > 1 + _SAME_RATE or (most < 1 - _SAME_RATE and not config.time_tolerance):
            warn(
                f"{table.path}: its times give {stamped.median():.4g} frames a second, and count "
                f"over the stated fps of {config.fps:.4g}"
            )
            self.config = replace(config, fps=None, camera_fps={})

    def _disagree(self, pictures: pd.DataFrame, complete: bool) -> bool:
        """Whether equal frames are not one instant by their times.

        A camera whose times differ from the others' by a constant has either another clock or
        another start. That is mended if something tells which, and else refused.
        """
        config, known = self.config, pictures.dropna(subset="time")
        frame = known["number"] - self._offsets[known["camera"]]
        spans = known.groupby(["camera", frame])["time"].agg(["min", "max"])
        steps = spans["min"].groupby("camera").diff()
        interval = steps.groupby("camera").median().min()
        if not interval > 0:  # the times are too coarse to match by
            return False
        if complete and (spans["max"] - spans["min"] > max(_APART * interval, _SKEW)).mean() > 0.1:
            return True  # the frames count anew in each file
        own = {int(str(k)): t.droplevel(0) for k, t in spans["min"].groupby("camera")}
        busiest, lags = max(own.values(), key=len), {}
        for camera, times in own.items():
            if len(gaps := (times - busiest).dropna().to_numpy()):
                blocks = np.array_split(gaps, np.clip(len(gaps) // _LEAST_BLOCK, 1, _BLOCKS))
                medians = [np.median(block) for block in blocks]
                if complete and np.ptp(medians) > _APART * interval:
                    return True
                lags[camera] = float(np.median(medians))
        if complete and (config.camera_fps or (config.starts and self._shifts.any())):
            return True
        middle = sorted(lags.values())[(len(lags) - 1) // 2]
        for camera, lag in ((camera, lag - middle) for camera, lag in lags.items()):
            if abs(lag) <= max(_SKEW, _APART * interval):
                continue
            zone = abs(lag) > ZONE_STEP / 2 and abs((lag + 1) % ZONE_STEP) < 2
            if not (zone or self._offsets.any() or abs(lag) > np.ptp(busiest)):
                raise InputError(
                    f'at equal frames, the times of camera "{config.cameras[camera].name}" differ '
                    f"from the others' by {duration(lag)}",
                    f"if its clock is wrong, give it time_offset: {lag:.6g}; if it started at "
                    f"another time, set time_tolerance: {interval / 2:.2g} to match by time",
                    config.file,
                )
            self._shifts[camera] -= lag
        return False

    def _match_column(self, pictures: pd.DataFrame, samples: Sequence[Table], rows: Rows) -> None:
        assert self._column
        config, tolerance = self.config, self.config.time_tolerance
        self.counts_frames = self._numbered and self._column.relative and bool(config.fps)
        if self._offsets.any() and not self.counts_frames:
            raise InputError(
                "has a frame_offset, but the boxes are matched by time",
                "remove it, and give that camera a time_offset in seconds instead",
                config.file,
            )
        counted = [
            t for t in samples if "time" in t and np.isfinite(t.numbers_or_nan("time")).any()
        ]
        unit = max(map(per_second, counted), default=1.0)
        if tolerance and tolerance >= 1 and unit > 1:  # older rigs had to give it in that unit
            tolerance /= unit
            warn(f"{config.file}: time_tolerance is read as {tolerance:g} s; write that")
        times, numbers, shifts = {}, [], footage.offset_seconds(config)
        for index, camera in enumerate(config.cameras):
            own = pictures[pictures["camera"] == index]
            require_forward(own, camera.name, self._column, partial(_boxes_of, rows, index))
            seconds, first = np.unique(own["time"], return_index=True)
            times[camera.name] = seconds - shifts[index]
            numbers.append(own["number"].to_numpy()[first])
        self._shifts = self._shifts - shifts
        require_one_zone(times, [*config.time_offsets, *config.starts], config.file)
        rate = config.fps if self.counts_frames else None
        if self._numbered and all((np.diff(own) >= 0).all() for own in numbers):
            self._match([*times.values()], dict(zip(times, numbers, strict=True)), tolerance, rate)
            return
        shown = {}
        for index, (name, own) in enumerate(times.items()):
            written = own - self._shifts[index]
            if (found := footage.pictures_at(config, name, written, self._column)) is not None:
                shown[name] = found
        self._match([*times.values()], shown, tolerance, rate)
        self.config = replace(
            self.config,
            videos={name: own for name, own in config.videos.items() if name in shown},
            images={name: own for name, own in config.images.items() if name in shown},
        )

    def _match(
        self,
        times: list[np.ndarray],
        numbers: dict[str, np.ndarray],
        tolerance: float | None,
        rate: float | None,
    ) -> None:
        self.matched = Clock(times, tolerance, rate)
        names = (camera.name for camera in self.config.cameras)
        frames = dict(zip(names, self.matched.frames, strict=True))
        pictures = {name: np.stack([frames[name], own]) for name, own in numbers.items()}
        self.config = replace(self.config, pictures=pictures)


def refuse_without_rate(config: RigConfig) -> NoReturn:
    raise InputError(
        "nothing states a frame rate or a time, so the seconds that people stay are unknown",
        "give --fps, or fps in rig.yaml",
        config.file if config.file.suffix else None,
    )


def _refuse_stamps_as_frames(samples: Sequence[Table], config: RigConfig) -> None:
    """They are Unix times; or they lie seconds apart as frames, and no two cameras share one."""
    framed = [(t, np.unique(t.numbers_or_nan("frame"))) for t in samples if "frame" in t]
    every = np.sort(np.concatenate([[], *(frames for _, frames in framed)]))
    shifted = config.camera_fps or any(camera.frame_offset for camera in config.cameras)
    unshared = len(framed) > 1 and np.diff(every).all() and not shifted
    for table, frames in framed:
        step = np.median(np.diff(frames)) if len(frames) > 2 else 0
        if (step > 5 and 1e12 < frames[0] < 4e12) or (unshared and step > 2 * (config.fps or 15)):
            cause = f"its frames, such as {frames[1]:.0f}, are time stamps in milliseconds"
            fix = "give them in a column time (ms) in place of frame, or name labels by Unix times"
            raise InputError(cause, fix, table.path)


def _boxes_of(rows: Rows, camera: int) -> np.ndarray:
    return np.concatenate([read_boxes(table)[own == camera] for table, own, _ in rows()])


def _boxes_in(
    rows: Rows, column: TimeColumn, shifts: np.ndarray, wanted: set[Picture]
) -> dict[Picture, np.ndarray]:
    found = {picture: np.empty((0, 4)) for picture in wanted}
    for table, camera, _ in rows():
        time = column.seconds(table) + shifts[camera]
        kept = np.flatnonzero(np.isin(time, [time for _, time in wanted]))
        boxes = read_boxes(table.take(kept))
        for picture, earlier in found.items():
            own = (camera[kept] == picture[0]) & (time[kept] == picture[1])
            found[picture] = np.concatenate([earlier, boxes[own]])
    return found


def _pictures(rows: Rows, numbered: bool) -> pd.DataFrame:
    """One row for each run of a camera's rows that have one time and `number`, in their order.

    It has the time's `readings`, the run's `path` and `line`, and its number of `boxes`.
    """
    parts, keys = [], ["camera", "number", "seconds", "month_first"]
    for table, camera, first in rows():
        number = table.integers("frame") - first if numbered else 0
        own = readings(table).assign(camera=camera, number=number, line=table.lines)
        order = np.argsort(camera, kind="stable")
        own, values = own.take(order), np.nan_to_num(own[keys].to_numpy(float))[order]
        starts = np.flatnonzero(np.diff(values, axis=0, prepend=np.nan).any(1))
        own = own.take(starts).assign(
            boxes=np.diff(starts, append=len(table)), path=str(table.path)
        )
        shuffled = (own["seconds"].diff() < 0).sum() > _MOST_STEPS_BACK
        parts.append(own.drop_duplicates(keys) if shuffled else own)
    return pd.concat(parts, ignore_index=True)
