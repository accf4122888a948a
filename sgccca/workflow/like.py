"""`--like`: another day's videos get the cameras of an earlier rig, in its ground frame."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np
import shapely

from sgccca.errors import InputError, counted, note, warn
from sgccca.geometry.outline import Outline
from sgccca.geometry.rig import Camera, Rig
from sgccca.io.own_rig import RigConfig, read_rig_config
from sgccca.io.own_rig.config import is_rig
from sgccca.pipeline.overview import Overview
from sgccca.site import Site
from sgccca.workflow.folder import RunFolder
from sgccca.workflow.step import Inputs, Result, Step, rig_part

_SAME_SHAPE = 0.01  # relative difference of two aspect ratios
_MOVES = {  # the check's kinds that a camera in another pose causes
    "above_horizon",
    "camera_moved",
    "ground_frame",
    "no_agreement",
    "no_overlap",
    "rough_calibration",
    "wrong_resolution",
}


class Like(Step):
    """Its inputs are part of the first step's, so the user's later edits of the rig stay."""

    name = "like"
    on_rig = True

    def __init__(self, run: RunFolder) -> None:
        super().__init__(run)
        earlier_rig(run)

    def inputs(self) -> Inputs | None:
        return Inputs(software=False) if self.run.options.like else None

    def work(self) -> Result:
        config, earlier = self.run.config(), earlier_rig(self.run)
        assert earlier
        old = settled(earlier, self.run.path)
        known = {c.name: c for c in old.cameras if c.name not in old.uncalibrated}
        same = _same_cameras([camera.name for camera in config.cameras], list(known), old.file)
        cameras = tuple(
            _as_before(camera, known[same[camera.name]], old.file)
            if camera.name in same
            else replace(camera, homography=None, projection=None)
            for camera in config.cameras
        )
        unit = {"units_per_metre": old.units_per_metre, "metric": old.metric}
        self.run.rewrite(replace(config, cameras=cameras, **unit))  # type: ignore[arg-type]
        for name in (camera.name for camera in cameras if camera.name not in same):
            note(f'camera "{name}" is not in the earlier rig, so it is placed among the others')
        if earlier.detector and config.detector not in (None, earlier.detector):
            warn(
                f"the earlier rig's people were found by {earlier.detector}, and these by "
                f"{config.detector}; give the same --detector to compare the counts"
            )
        return {"rig": str(old.file), "cameras": same}

    def summary(self, result: Result) -> str:
        return f"{counted(len(result['cameras']), 'camera')} as in {result['rig']}"


def earlier_rig(run: RunFolder) -> RigConfig | None:
    """`--like` names it, or the folder of the run that made it."""
    if (path := run.options.like) is None:
        return None
    config = read_rig_config(path / "rig" if not is_rig(path) and is_rig(path / "rig") else path)
    if config.file.resolve().parent == run.rig.resolve():
        raise InputError("would be replaced by this run", "give each day its own -o", config.file)
    if len(config.uncalibrated) == len(config.cameras):
        fix = "name the rig in the folder that sgccca run or calibrate wrote"
        raise InputError("has no calibration to reuse", fix, config.file)
    return config


def earlier_cameras(run: RunFolder) -> tuple[str, ...]:
    """What the first step's key has of `--like`."""
    earlier = earlier_rig(run)
    return (rig_part(earlier, only=["cameras", "units_per_metre", "metric"]),) if earlier else ()


def settled(config: RigConfig, scratch: Path) -> RigConfig:
    """The rig with nothing left to its boxes or its pixels, so that its shapes stay where they are.

    Other people would give another unit and floor, and a camera may be gone or have moved.
    """
    boxes = [file for file in (config.table, *config.box_files.values()) if file]
    rig = Rig.from_cameras(config.cameras, config.units_per_metre or 1.0)
    if boxes and all(file.exists() for file in boxes):
        rig = Overview.of(replace(config, videos={}, images={}), scratch).sample.rig
        config = replace(config, units_per_metre=float(rig.units_per_metre[0]))
    elif not config.units_per_metre:
        return config
    if (rig.floor.numpy() != np.eye(4)).any():
        world = rig.reframed(-rig.origin[0]).projection.numpy()
        cameras = (
            replace(c, homography=None, projection=p)
            for c, p in zip(config.cameras, world, strict=True)
        )
        config = replace(config, cameras=tuple(cameras), units_per_metre=1.0)

    def in_metres(drawn: Outline, shape: shapely.Geometry) -> Outline:
        if drawn.camera is None:
            return drawn
        if isinstance(shape, shapely.LineString):
            return Outline(tuple(map(tuple, np.round(shape.coords, 3).tolist())))
        ring = max(shapely.get_parts(shape), key=shapely.area).simplify(0.005).exterior
        return Outline(tuple(map(tuple, np.round(ring.coords, 3)[:-1].tolist())))

    site = Site.of(config, rig)
    return replace(
        config,
        area=in_metres(config.area, site.area) if config.area and site.area else None,
        zones={name: in_metres(own, site.zones[name]) for name, own in config.zones.items()},
        lines={
            n: in_metres(own, shapely.LineString(site.lines[n])) for n, own in config.lines.items()
        },
    )


def moves(run: RunFolder, check: Result) -> list[str]:
    """What the check's findings mean for cameras that were right on an earlier day."""
    if not (like := run.results.get(Like.name)):
        return []
    found = [own for own in check["problems"] + check["advice"] if own["kind"] in _MOVES]
    blamed = {name for own in found for name in own.get("cameras") or [own["camera"]]}
    since, file = f"since {like['rig']}", run.rig_file
    if refined := [name for name in check.get("refined", []) if name in like["cameras"]]:
        return [
            f'camera "{name}" seems to have moved {since}, and was placed anew' for name in refined
        ]
    if moved := [name for name in like["cameras"] if name in blamed]:
        return [
            f'camera "{name}" seems to have moved {since}; delete its homography and projection in '
            f"{file} and repeat this command, and it is placed among the others"
            for name in moved
        ]
    return [f"a camera seems to have moved {since}, and the boxes do not show which"] * bool(found)


def _same_cameras(today: Sequence[str], earlier: Sequence[str], file: Path) -> dict[str, str]:
    """Today's names with the earlier ones. What a day's names share, as a date, may differ."""
    same = {name: name for name in today if name in earlier}
    if not same:
        by_core = dict(zip(_cores(earlier), earlier, strict=True))
        same = {
            n: by_core[core]
            for n, core in zip(today, _cores(today), strict=True)
            if core in by_core
        }
    if not same:
        raise InputError(
            f"has the cameras {', '.join(earlier)}, and today's are {', '.join(today)}",
            "give each camera's videos the name that it has there",
            file,
        )
    return same


def _cores(names: Sequence[str]) -> list[str]:
    def shared(words: Iterable[Iterable[str]]) -> int:
        return len(list(takewhile(lambda letters: len({*letters}) == 1, zip(*words, strict=False))))

    head, tail = shared(names), shared(map(reversed, names))
    return [name[head : len(name) - tail] for name in names]


def _as_before(today: Camera, earlier: Camera, file: Path) -> Camera:
    """Pictures of the same shape may have another size, as a recorder's second stream has."""
    x, y = np.divide(today.size, earlier.size)
    if abs(x / y - 1) > _SAME_SHAPE:
        old, new = (f"{width:g}×{height:g}" for width, height in (earlier.size, today.size))
        cause = f'has pictures of {old} for camera "{earlier.name}", and today\'s are {new}'
        raise InputError(cause, "record as before, or leave --like out", file)
    scale = np.diag([x, y, 1])
    homography, projection, intrinsics = earlier.homography, earlier.projection, earlier.intrinsics
    return replace(
        earlier,
        name=today.name,
        size=today.size,
        frame_offset=today.frame_offset,
        homography=None if homography is None else np.asarray(homography) / [x, y, 1],
        projection=None if projection is None else scale @ np.asarray(projection),
        intrinsics=None if intrinsics is None else scale @ np.asarray(intrinsics),
    )
