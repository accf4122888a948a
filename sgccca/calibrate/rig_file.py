"""From one `rig.yaml` to a calibrated one: the work of `sgccca calibrate`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sgccca.calibrate.calibration import Calibration, calibrate
from sgccca.calibrate.points import fit_points
from sgccca.errors import InputError, warn
from sgccca.geometry.rig import Camera, Rig
from sgccca.io.own_rig import Detections, RigConfig, read_rig, read_rig_config, write_rig_config
from sgccca.io.own_rig.config import RIG_FILE
from sgccca.utils.files import protect_inputs, reading


def calibrate_rig_file(
    rig: Path, folder: Path, points: Path | None, afresh: bool, refine: bool, **options: Any
) -> dict[str, Any]:
    """Write the new rig into `folder`, and return what `--json` prints (docs/calibrate.md).

    `afresh` discards the given calibration, `points` is a table for `fit_points`, and the rest is
    for `calibrate`. A camera that fails raises nothing: the result then has an `error`.
    """
    config = read_rig_config(rig)
    with reading(folder):  # a wrong output is refused before the long work starts
        if folder.is_file() or folder.suffix.lower() in (".yaml", ".yml"):
            raise InputError("is not a folder", f"name a folder to put {RIG_FILE} in", folder)
    protect_inputs(folder / RIG_FILE, [*config.inputs, *filter(None, [points])])
    if afresh:
        bare = tuple(Camera(c.name, c.size, frame_offset=c.frame_offset) for c in config.cameras)
        config = replace(config, cameras=bare, units_per_metre=None)

    result: dict[str, Any] = {"output": None, "cameras": {}, "groups": [], "problems": []}
    if points:
        cameras, result["points"] = fit_points(config.cameras, points)
        config = _with_cameras(config, cameras, None)
    if config.area and config.area.camera is None and not any(_calibrated(config)):
        warn(
            f"{config.file}: its area is left out, because the recovered cameras have a ground "
            "frame of their own; draw it in a camera's pixels, or give it anew in the new rig"
        )
        config = replace(config, area=None)
    failed = []
    if refine or not all(_calibrated(config)):
        if Detections(config).clock:  # a rig matched by a column of times holds no frame offsets
            options["max_offset"] = 0
        recording = read_rig(config, embeddings=False)
        found = calibrate(recording, refine=refine, **options)
        if config.metric and any(_calibrated(config)):  # which the new rig would no longer know
            config = replace(config, units_per_metre=float(recording.rig.units_per_metre[0]))
        found = replace(found, cameras=_as_written(config, found, recording.rig))
        config = _with_cameras(config, found.cameras, 1.0)
        result |= _summary(found)
        failed = [f'"{verdict.name}"' for verdict in found.verdicts if verdict.status == "failed"]
        if not failed:
            for message in found.messages:
                warn(message)
    elif not points:
        fix = "add --refine to improve it, or --afresh to recover the cameras without it"
        raise InputError("has a calibration for every camera already", fix, config.file)

    if any(_calibrated(config)):
        result["output"] = str(write_rig_config(config, folder))
    if failed:
        lines = [f"could not calibrate camera {', '.join(failed)}:", *result["problems"]]
        ending = "" if result["output"] else "\nNothing was written."
        result["error"] = "\n  ".join(lines) + ending
    return result


def _as_written(config: RigConfig, found: Calibration, rig: Rig) -> tuple[Camera, ...]:
    """A camera that was not fitted stays exactly as it was, unless the floor had to be found."""
    cameras, same_world = [], (rig.floor.numpy() == np.eye(4)).all()
    for old, new, verdict in zip(config.cameras, found.cameras, found.verdicts, strict=True):
        # Lags are in the rig's frames, and an offset is in the camera's own pictures.
        rate = (
            config.camera_fps[old.name] / config.fps
            if config.fps and old.name in config.camera_fps
            else 1
        )
        offset = old.frame_offset + round((new.frame_offset - old.frame_offset) * rate)
        stays = verdict.status in ("kept", "failed") and same_world
        cameras.append(replace(old if stays else new, frame_offset=offset))
    return tuple(cameras)


def _calibrated(config: RigConfig) -> list[bool]:
    return [c.homography is not None or c.projection is not None for c in config.cameras]


def _with_cameras(config: RigConfig, cameras: tuple[Camera, ...], unit: float | None) -> RigConfig:
    """A unit that was stated for no calibration gives way to the new cameras' `unit`."""
    unit = config.units_per_metre if any(_calibrated(config)) else unit
    return replace(config, cameras=cameras, units_per_metre=unit)


def _summary(calibration: Calibration) -> dict[str, Any]:
    cameras = {
        verdict.name: {
            "ok": verdict.problem is None,
            "status": verdict.status,
            "quality": verdict.quality,
            "visits": verdict.visits,
            "frame_offset": camera.frame_offset,
            "problem": verdict.problem and verdict.problem.name.lower(),
        }
        for camera, verdict in zip(calibration.cameras, calibration.verdicts, strict=True)
    }
    return {"cameras": cameras, "groups": calibration.groups, "problems": calibration.messages}
