"""When a rig's cameras took their pictures, by their videos and by what `rig.yaml` states.

Without any `start` or recorder, the starts of single videos count only if every camera has one
and none has a `frame_offset`. Containers' times must also overlap, in videos of different lengths.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from sgccca.core.clock import Stamps, WallClock, nearest
from sgccca.core.moments import moment_of, unix_time
from sgccca.errors import InputError
from sgccca.io.own_rig.clock_faults import require_one_zone
from sgccca.io.own_rig.config import RigConfig
from sgccca.io.own_rig.times import TimeColumn

_TOGETHER = 2.0  # seconds within which starts agree
_SAME_LENGTH = 0.25  # seconds


@dataclass(frozen=True, eq=False)
class RigStamps:
    """Every camera's stamps, on the rig's clock.

    Args:
        config: The rig, with the rates and the starts that were found as if it stated them.
        cameras: In the rig's order, each at its rate.
    """

    config: RigConfig
    cameras: tuple[Stamps, ...]

    @property
    def even(self) -> bool:
        """Whether a picture's number and its camera's rate are all that its time needs."""
        return all(own.ticks is None for own in self.cameras) and not delays(self.config).any()

    def own_seconds(self, camera: int, numbers: np.ndarray) -> np.ndarray:
        """Since the camera's first picture. Without a rate, they are frames."""
        return self.cameras[camera].ticks_of(numbers) / (self.cameras[camera].rate or 1.0)

    def seconds(self, camera: int, numbers: np.ndarray) -> np.ndarray:
        """On the rig's clock."""
        shift = delays(self.config) - offset_seconds(self.config)
        return self.own_seconds(camera, numbers) + shift[camera]


def rates(config: RigConfig) -> np.ndarray:
    """[cameras] pictures a second; 1 in a rig without a rate."""
    return np.array([config.camera_fps.get(c.name, config.fps or 1.0) for c in config.cameras])


def even_frames(config: RigConfig, camera: int | np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """For evenly spaced pictures, the fastest camera's nearest frame."""
    offsets = np.array([own.frame_offset for own in config.cameras])
    per_picture = (config.fps or 1.0) / rates(config)
    return np.rint((numbers - offsets[camera]) * per_picture[camera]).astype(np.int64)


def offset_seconds(config: RigConfig) -> np.ndarray:
    """[cameras] each `frame_offset` at its camera's rate."""
    return np.array([camera.frame_offset for camera in config.cameras]) / rates(config)


def delays(config: RigConfig) -> np.ndarray:
    """[cameras] the rig's second of each first picture, by `start` and `time_offset`.

    A camera without a start begins with the others, which needs those to begin together.
    """
    names, starts = [camera.name for camera in config.cameras], _true_starts(config)
    first = min(starts.values(), default=0.0)
    if max(starts.values(), default=0.0) - first > _TOGETHER:
        for name in (name for name in names if name not in starts):
            cause = f'camera "{name}" has no start, and the others do not start together'
            raise InputError(cause, "give it one, as in start: 2026-06-01T10:00:00", config.file)
    late = [starts[n] - first if n in starts else -config.time_offsets.get(n, 0) for n in names]
    return np.array(late, float).round(6)


def wall_clock(config: RigConfig) -> WallClock | None:
    """Second 0 is the earliest start."""
    if not (starts := _true_starts(config)):
        return None
    name = min(starts, key=lambda name: (starts[name], name in config.time_offsets))
    origin = _zoned(config)[name] - timedelta(seconds=config.time_offsets.get(name, 0))
    return WallClock(origin)


def _true_starts(config: RigConfig) -> dict[str, float]:
    return {n: unix_time(m) - config.time_offsets.get(n, 0) for n, m in _zoned(config).items()}


def _zoned(config: RigConfig, found: dict[str, datetime] | None = None) -> dict[str, datetime]:
    """The stated starts over those `found`. A local time is in the zone of the stated ones."""
    zone = next((moment.tzinfo for moment in config.starts.values() if moment.tzinfo), None)
    starts = (found or {}) | dict(config.starts)
    return {name: moment.replace(tzinfo=moment.tzinfo or zone) for name, moment in starts.items()}


def read_stamps(config: RigConfig) -> RigStamps:
    """Footage that cannot be read says nothing, unless it is several files with gaps to know."""
    found = {camera.name: _stamps_of(config, camera.name) for camera in config.cameras}
    fps = max((own.rate for own in found.values() if own.rate), default=None)
    slower = {}
    for name, own in found.items():
        # A rate that drifts less than half a frame from the fastest, in all, counts as that.
        if fps and own.rate and (own.length or np.inf) * (fps - own.rate) > own.rate / 2:
            slower[name] = own.rate
    if slower and (lacking := [name for name, own in found.items() if not own.rate]):
        cause = f'camera "{lacking[0]}" has no frame rate, and the others\' rates differ'
        raise InputError(cause, "write a rig.yaml that gives each camera its fps", config.file)
    found = {name: replace(own, rate=slower.get(name, fps)) for name, own in found.items()}
    config = replace(config, fps=fps, camera_fps=slower)
    config = replace(config, starts=_starts(config, found))
    if not fps and (delays(config) != 0).any():
        cause = "its cameras start at different times, and it has no frame rate"
        raise InputError(cause, "give fps", config.file)
    return RigStamps(config, tuple(found.values()))


def pictures_at(
    config: RigConfig, camera: str, times: np.ndarray, column: TimeColumn
) -> np.ndarray | None:
    """The camera's pictures at these rising times of a column; None unless it has one at each.

    Dates need the footage's start. A local time and one with a zone cannot be compared.
    """
    stamps = _stamps_of(config, camera)
    if not stamps.rate or not stamps.length:
        return None
    if not column.relative:
        stated = config.starts.get(camera)
        if not column.wall or not (start := stated or stamps.start):
            return None
        if stated and not column.wall.origin.tzinfo:
            start = start.replace(tzinfo=None)
        if bool(start.tzinfo) != bool(column.wall.origin.tzinfo):
            return None
        times = times - unix_time(start)
    numbers = np.flatnonzero(~stamps.repeats(np.arange(stamps.length)))
    taken = stamps.ticks_of(numbers)
    found = nearest(taken, times * stamps.rate)
    near = (abs(taken[found] - times * stamps.rate) < 1).all()
    return numbers[found] if near and np.diff(found).all() else None


def _stamps_of(config: RigConfig, camera: str) -> Stamps:
    stated = config.camera_fps.get(camera, config.fps)
    if (source := config.footage.get(camera)) is None:
        return Stamps(stated)
    from sgccca.video.pictures import open_pictures  # the video decoder is slow to import

    try:
        stamps = open_pictures(source).stamps(stated)
    except (InputError, OSError):
        if isinstance(source, tuple):
            raise
        return Stamps(stated)
    return replace(stamps, start=_named_start(source) or stamps.start)


def _named_start(source: Path | tuple[Path, ...]) -> datetime | None:
    return moment_of(source.absolute()) if isinstance(source, Path) and source.is_file() else None


def _starts(config: RigConfig, stamps: dict[str, Stamps]) -> dict[str, datetime]:
    """Those that count. A single video's may be the time of its export."""
    starts = _zoned(config, {name: own.start for name, own in stamps.items() if own.start})
    if not starts or not config.fps:
        return dict(config.starts)
    spans = {
        name: unix_time(starts[name]) + own.ticks_of(np.arange(own.length)) / (own.rate or 1)
        for name, own in stamps.items()
        if name in starts and own.length
    }
    in_containers = [
        name
        for name, video in config.videos.items()
        if isinstance(video, Path) and name not in config.starts and not _named_start(video)
    ]
    series = any(isinstance(config.videos.get(name), tuple) for name in starts)
    if not (config.starts or series):
        exported = len(starts) < len(stamps) or offset_seconds(config).any()
        if in_containers and not exported:
            first, last = (np.array([span[end] for span in spans.values()]) for end in (0, -1))
            exported = np.ptp(last - first) < _SAME_LENGTH or first.max() >= last.min()
        if exported:
            agree = np.ptp([unix_time(moment) for moment in starts.values()]) <= _TOGETHER
            return dict.fromkeys(stamps, min(starts.values(), key=unix_time)) if agree else {}
    confirmed = [
        *config.time_offsets,
        *(config.starts if len(config.starts) == len(starts) else ()),
    ]
    require_one_zone({name: np.sort(span) for name, span in spans.items()}, confirmed, config.file)
    return starts
