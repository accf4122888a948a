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

if TYPE_CHECKING:
    from sgccca.calibrate import Calibration
    from sgccca.io.own_rig import Description


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("rig", type=Path, help="a folder with rig.yaml")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the new rig's folder")
    parser.add_argument("--points", type=Path, help="a table of ground points: camera,u,v,x,y")
    given = parser.add_mutually_exclusive_group()
    given.add_argument(
        "--refine", action="store_true", help="improve the given calibration, in its ground frame"
    )
    given.add_argument("--afresh", action="store_true", help="ignore the given calibration")
    parser.add_argument(
        "--max-offset",
        type=int,
        default=50,
        metavar="FRAMES",
        help="the most by which two cameras may be out of step (default 50; 0 if they are in step)",
    )
    parser.add_argument("--seed", type=int, default=0, help="for the sampling (default 0)")


def run(arguments: Namespace) -> Outcome:
    from sgccca.calibrate.points import fit_points
    from sgccca.io.own_rig import read_description, write_description
    from sgccca.io.own_rig.description import RIG_FILE
    from sgccca.io.tables import protect_inputs

    require_between("--max-offset", arguments.max_offset, 0, 10_000)
    require_between("--seed", arguments.seed, 0)
    description, folder = read_description(arguments.rig), arguments.output
    if folder.is_file() or folder.suffix.lower() in (".yaml", ".yml"):
        raise InputError("is not a folder", f"name a folder to put {RIG_FILE} in", folder)
    protect_inputs(folder / RIG_FILE, [*description.inputs, *filter(None, [arguments.points])])
    if arguments.afresh:
        description = _uncalibrated(description)

    result: dict[str, Any] = {"output": None, "cameras": {}, "groups": [], "problems": []}
    lines, failure = [], None
    if arguments.points:
        fit = fit_points(description.cameras, arguments.points)
        if not any(_calibrated(description)):  # a unit stated for no calibration is not the points'
            description = replace(description, units_per_metre=None)
        description = replace(description, cameras=fit.cameras)
        result["points"] = fit.points
        lines.append(fit.text)
    if arguments.refine or not all(_calibrated(description)):
        description, calibration = _from_boxes(description, arguments)
        result |= _summary(calibration)
        lines.append(_table(result["cameras"]))
        failure = None if calibration.complete else _failure(calibration)
        for message in [] if failure else calibration.messages:
            warn(message)
    elif not arguments.points:
        raise InputError(
            "has a calibration for every camera already",
            "add --refine to improve it, or --afresh to recover the cameras without it",
            description.file,
        )

    if any(_calibrated(description)):
        result["output"] = str(write_description(description, folder))
        lines.append(f"Wrote {result['output']}")
    if failure:
        result["error"] = failure + ("" if result["output"] else "\nNothing was written.")
        print(f"error: {result['error']}", file=sys.stderr)
    return Outcome(result, "\n".join(lines), 2 if failure else 0)


def _calibrated(description: "Description") -> list[bool]:
    return [c.homography is not None or c.projection is not None for c in description.cameras]


def _uncalibrated(description: "Description") -> "Description":
    cameras = tuple(
        replace(camera, homography=None, projection=None, intrinsics=None, distortion=None)
        for camera in description.cameras
    )
    return replace(description, cameras=cameras, units_per_metre=None)


def _from_boxes(
    description: "Description", arguments: Namespace
) -> tuple["Description", "Calibration"]:
    from sgccca.calibrate import calibrate
    from sgccca.io.own_rig import Detections, read_rig

    by_time = Detections(description).clock is not None  # such a rig can hold no frame offsets
    calibration = calibrate(
        read_rig(description, embeddings=False),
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
            description.cameras, calibration.cameras, calibration.verdicts, strict=True
        )
    )
    unit = description.units_per_metre if any(_calibrated(description)) else 1.0
    return replace(description, cameras=cameras, units_per_metre=unit), calibration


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


def _table(cameras: dict[str, dict[str, Any]]) -> str:
    width = max(len(name) for name in ("Camera", *cameras))
    lines = [f"{'Camera':<{width}}  Status     Quality  Visits  Frame offset"]
    for name, row in cameras.items():
        quality = "–" if row["quality"] is None else f"{row['quality']:.2f}"
        note = (row["problem"] or "").replace("_", " ")
        figures = f"{quality:>7}  {row['visits'] or '–':>6}  {row['frame_offset']:>12}"
        lines.append(f"{name:<{width}}  {row['status']:<9}  {figures}  {note}".rstrip())
    return "\n".join(lines)


def _failure(calibration: "Calibration") -> str:
    names = [f'"{verdict.name}"' for verdict in calibration.verdicts if verdict.status == "failed"]
    return "\n  ".join([f"could not calibrate camera {', '.join(names)}:", *calibration.messages])
