"""Recover the cameras from the people who walk past them, or from points on the ground.

Writes a complete rig that `sgccca associate` takes as it is. It needs only picture sizes and
unlabelled boxes. Cameras that have a calibration keep it and fix the ground frame, unless you
ask to --refine them. The exit status is 2 if a camera is left without a calibration.
"""

import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sgccca.cli.output import Outcome
from sgccca.errors import InputError, require_between, warn
from sgccca.report.text import plain_table

if TYPE_CHECKING:
    from sgccca.calibrate import Calibration
    from sgccca.io.own_rig import RigConfig


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("rig", type=Path, metavar="RIG", help="a folder with a rig.yaml")
    add("-o", "--output", type=Path, required=True, metavar="NEW_RIG", help="the folder to write")
    add("--points", type=Path, metavar="P.csv", help="a table of ground points: camera,u,v,x,y")
    given = parser.add_mutually_exclusive_group()
    given.add_argument(
        "--refine", action="store_true", help="improve the given calibration, in its ground frame"
    )
    given.add_argument("--afresh", action="store_true", help="ignore the given calibration")
    add(
        "--max-offset",
        type=int,
        default=50,
        metavar="FRAMES",
        help="the most by which two cameras may be out of step (default 50; 0 if they are in step)",
    )
    add("--seed", type=int, default=0, metavar="N", help="for the sampling (default 0)")


def run(arguments: Namespace) -> Outcome:
    from sgccca.io.own_rig import read_rig_config, write_rig_config

    require_between("--max-offset", arguments.max_offset, 0, 10_000)
    require_between("--seed", arguments.seed, 0)
    config, folder = read_rig_config(arguments.rig), arguments.output
    _require_folder(folder, [*config.inputs, *filter(None, [arguments.points])])
    if arguments.afresh:
        config = _uncalibrated(config)

    result: dict[str, Any] = {"output": None, "cameras": {}, "groups": [], "problems": []}
    lines, failure = [], None
    if arguments.points:
        config, result["points"] = _from_points(config, arguments.points)
        lines.append(_point_table(result["points"]))
    if arguments.refine or not all(_calibrated(config)):
        config, calibration = _from_boxes(config, arguments)
        result |= _summary(calibration)
        lines.append(_camera_table(result["cameras"]))
        if calibration.complete:
            for message in calibration.messages:
                warn(message)
        else:
            failure = _failure(calibration)
    elif not arguments.points:
        raise InputError(
            "has a calibration for every camera already",
            "add --refine to improve it, or --afresh to recover the cameras without it",
            config.file,
        )

    if any(_calibrated(config)):
        result["output"] = str(write_rig_config(config, folder))
        lines.append(f"Wrote {result['output']}")
    if failure:
        result["error"] = failure + ("" if result["output"] else "\nNothing was written.")
        print(f"error: {result['error']}", file=sys.stderr)
    return Outcome(result, "\n\n".join(lines), 2 if failure else 0)


def _require_folder(folder: Path, inputs: list[Path]) -> None:
    """Refuses a wrong output before the long work starts."""
    from sgccca.io.own_rig.config import RIG_FILE
    from sgccca.utils.files import protect_inputs, reading

    with reading(folder):
        if folder.is_file() or folder.suffix.lower() in (".yaml", ".yml"):
            raise InputError("is not a folder", f"name a folder to put {RIG_FILE} in", folder)
    protect_inputs(folder / RIG_FILE, inputs)


def _calibrated(config: "RigConfig") -> list[bool]:
    return [c.homography is not None or c.projection is not None for c in config.cameras]


def _uncalibrated(config: "RigConfig") -> "RigConfig":
    cameras = tuple(
        replace(camera, homography=None, projection=None, intrinsics=None, distortion=None)
        for camera in config.cameras
    )
    return replace(config, cameras=cameras, units_per_metre=None)


def _from_points(config: "RigConfig", path: Path) -> tuple["RigConfig", list[dict[str, Any]]]:
    from sgccca.calibrate.points import fit_points

    fit = fit_points(config.cameras, path)
    # A unit that was stated for no calibration is not the points'.
    unit = config.units_per_metre if any(_calibrated(config)) else None
    return replace(config, cameras=fit.cameras, units_per_metre=unit), fit.points


def _from_boxes(config: "RigConfig", arguments: Namespace) -> tuple["RigConfig", "Calibration"]:
    from sgccca.calibrate import calibrate
    from sgccca.io.own_rig import Detections, read_rig

    by_time = Detections(config).clock is not None  # such a rig can hold no frame offsets
    calibration = calibrate(
        read_rig(config, embeddings=False),
        refine=arguments.refine,
        max_offset=0 if by_time else arguments.max_offset,
        seed=arguments.seed,
        progress=True,
    )
    cameras = tuple(
        new
        if verdict.status in ("recovered", "refined")
        else replace(old, frame_offset=new.frame_offset)  # exactly as it was written
        for old, new, verdict in zip(
            config.cameras, calibration.cameras, calibration.verdicts, strict=True
        )
    )
    unit = config.units_per_metre if any(_calibrated(config)) else 1.0
    return replace(config, cameras=cameras, units_per_metre=unit), calibration


def _summary(calibration: "Calibration") -> dict[str, Any]:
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


def _point_table(points: list[dict[str, Any]]) -> str:
    rows = [
        [
            point["camera"],
            str(point["line"]),
            *(f"{point[name]:.10g}" for name in "uvxy"),
            f"{point['error']:,.3f}",
            f"{point['pixels']:,.1f}",
            "" if point["inlier"] else "left out",
        ]
        for point in points
    ]
    return plain_table(["Camera", "Line", *"uvxy", "Error", "Pixels", ""], rows)


def _camera_table(cameras: dict[str, dict[str, Any]]) -> str:
    rows = [
        [
            name,
            camera["status"],
            "–" if camera["quality"] is None else f"{camera['quality']:.2f}",
            str(camera["visits"] or "–"),
            str(camera["frame_offset"]),
            (camera["problem"] or "").replace("_", " "),
        ]
        for name, camera in cameras.items()
    ]
    return plain_table(["Camera", "Status", "Quality", "Visits", "Frame offset", ""], rows, names=2)


def _failure(calibration: "Calibration") -> str:
    names = [f'"{verdict.name}"' for verdict in calibration.verdicts if verdict.status == "failed"]
    return "\n  ".join([f"could not calibrate camera {', '.join(names)}:", *calibration.messages])
