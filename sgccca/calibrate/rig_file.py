"""From one `rig.yaml` to a calibrated one: the work of `sgccca calibrate`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sgccca.calibrate.calibration import Calibration, calibrate
from sgccca.calibrate.plan import with_points, without_ground_frame
from sgccca.errors import InputError, warn
from sgccca.geometry.rig import Camera, Rig
from sgccca.io.own_rig import Detections, RigConfig, read_rig, read_rig_config, write_rig_config
from sgccca.io.own_rig.config import RIG_FILE
from sgccca.io.own_rig.outlines import open_plan
from sgccca.utils.files import locked, reading
from sgccca.utils.journal import Journal


def calibrate_rig_file(
    rig: Path,
    folder: Path,
    points: Path | None,
    afresh: bool,
    refine: bool,
    plan: Path | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write the new rig into `folder`, and return what `--json` prints.

    A rig that is there is replaced only if it is an unedited calibration of the same `rig`, and
    no camera has failed now. `plan` is a picture in place of the rig's. The other arguments are
    those of `calibrated`.
    """
    config, target = read_rig_config(rig), folder / RIG_FILE
    if plan and not (config.plan and config.plan.image.resolve() == plan.resolve()):
        if config.plan and config.plan.is_placed:
            raise InputError("has another plan", "remove that, or leave --plan out", config.file)
        config = replace(config, plan=open_plan(plan))
    inputs = [*config.inputs, *filter(None, [points])]
    owner = f"the calibration of {config.file.resolve()}"
    with reading(folder):
        journal = Journal(folder)

    def protect() -> None:
        journal.protect([target], inputs, owner)
        if target.exists() and not journal.owner_of(target):
            fix = "choose a new folder, or delete this file"
            raise InputError("belongs to another rig, and would be overwritten", fix, target)

    protect()  # before the long work starts
    new, result = calibrated(config, points, afresh, refine, **options)
    if "error" in result and (target.exists() or not any(_calibrated(new))):
        result["error"] += "\nNothing was written."
        return result
    with locked(folder):
        protect()
        with journal.writing([target]):
            journal.set_owner(target, owner)
            return result | {"output": str(write_rig_config(new, folder))}


def calibrated(
    config: RigConfig,
    points: Path | None = None,
    afresh: bool = False,
    refine: bool = False,
    **options: Any,
) -> tuple[RigConfig, dict[str, Any]]:
    """The rig with the cameras that could be recovered, and the result to print.

    `afresh` discards the given calibration, `points` is a table for `with_points`, and the rest is
    for `calibrate`. A camera that fails raises nothing: the result then has an `error`.
    """
    if afresh:
        bare = tuple(Camera(c.name, c.size, frame_offset=c.frame_offset) for c in config.cameras)
        config = replace(config, cameras=bare, metric=False)

    result: dict[str, Any] = {"output": None, "cameras": {}, "groups": [], "problems": []}
    if points:
        config, result["points"] = with_points(config, points, afresh)
    if not any(_calibrated(config)):
        config = without_ground_frame(config)
    failed = []
    if refine or not all(_calibrated(config)):
        clock = Detections(config).clock
        if not clock.counts_frames:  # such a rig holds no frame offsets
            options["max_offset"] = 0
        if clock.config.starts or clock.config.camera_fps:  # the offsets are counted from these
            timing = {k: getattr(clock.config, k) for k in ("fps", "camera_fps", "starts")}
            config = replace(config, **timing)
        recording = read_rig(config, embeddings=False)
        found = calibrate(recording, refine=refine, **options)
        if config.metric and any(_calibrated(config)):  # which the new rig would no longer know
            config = replace(config, units_per_metre=float(recording.rig.units_per_metre[0]))
        found = replace(found, cameras=_as_written(config, found, recording.rig))
        # With no calibration to give a ground frame, the cameras are recovered in metres.
        unit = config.units_per_metre if any(_calibrated(config)) else 1.0
        config = replace(config, cameras=found.cameras, units_per_metre=unit)
        result |= _summary(found)
        failed = [f'"{verdict.name}"' for verdict in found.verdicts if verdict.status == "failed"]
        if not failed:
            for message in found.messages:
                warn(message)
    elif not points:
        fix = "add --refine to improve it, or --afresh to recover the cameras without it"
        raise InputError("has a calibration for every camera already", fix, config.file)

    if failed:
        lines = [f"could not calibrate camera {', '.join(failed)}:", *result["problems"]]
        result["error"] = "\n  ".join(lines)
    return config, result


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
        cameras.append(replace(old if stays else new, frame_offset=offset, place=new.place))
    return tuple(cameras)


def _calibrated(config: RigConfig) -> list[bool]:
    return [c.homography is not None or c.projection is not None for c in config.cameras]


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
