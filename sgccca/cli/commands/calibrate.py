"""Recover the cameras from the people who walk past them, or from points on the ground.

Writes a complete rig that `sgccca associate` takes as it is. It needs only picture sizes and
unlabelled boxes. Cameras that have a calibration keep it and fix the ground frame, unless you
ask to --refine them. The exit status is 2 if a camera is left without a calibration.

--json gives output, groups, problems, points and error. Each of its cameras has ok, quality,
visits, frame_offset, a status (recovered, refined, kept or failed) and a problem. The problem of a
failed camera is odd_boxes, few_people, no_movement, single_line, top_down, alone or
no_shared_ground. That of any other is a warning: weak, hidden_feet, adrift, disputed or
out_of_step.
"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from sgccca.cli.output import Outcome
from sgccca.errors import require_between
from sgccca.report.text import plain_table


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("rig", type=Path, metavar="RIG", help="a folder with a rig.yaml")
    add("-o", "--output", type=Path, required=True, metavar="NEW_RIG", help="the folder to write")
    add("--points", type=Path, metavar="P.csv", help="a table of ground points: camera,u,v,x,y")
    add("--plan", type=Path, metavar="IMAGE", help="the floor plan whose pixels x and y are")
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
    from sgccca.calibrate.rig_file import calibrate_rig_file

    require_between("--max-offset", arguments.max_offset, 0, 10_000)
    require_between("--seed", arguments.seed, 0)
    keys = "afresh", "refine", "plan", "max_offset", "seed"
    options = {key: getattr(arguments, key) for key in keys}
    paths = arguments.rig, arguments.output, arguments.points
    result = calibrate_rig_file(*paths, progress=True, **options)
    parts = [_point_table(result["points"])] if "points" in result else []
    parts += [_camera_table(result["cameras"])] if result["cameras"] else []
    parts += [f"Wrote {result['output']}"] if result["output"] else []
    if "error" in result:
        print(f"error: {result['error']}", file=sys.stderr)
    return Outcome(result, "\n\n".join(parts), 2 if "error" in result else 0)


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
