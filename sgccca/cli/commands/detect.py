"""Find the people in videos, and write a rig with their boxes.

SOURCE is a video or a folder of frames for each camera, or one rig whose cameras have them. Frames
keep the videos' numbers. Finished work is cached, so an interrupted run goes on where it stopped.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sgccca.cli.output import Outcome
from sgccca.report.text import plain_table

if TYPE_CHECKING:
    from sgccca.detect.job import DetectOptions


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="NEW_RIG", help="the folder to write")
    add_detect_arguments(parser)


def add_detect_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources",
        nargs="+",
        type=Path,
        metavar="SOURCE",
        help="videos, folders of frames, or a rig",
    )
    add(
        "--detector",
        metavar="SPEC",
        help="hf:MODEL or onnx:FILE (default hf:facebook/detr-resnet-50)",
    )
    add("--every", type=int, metavar="N", help="use only every N-th frame")
    add("--fps", type=float, metavar="RATE", help="frames a second; by default the videos' own")
    add("--min-score", type=float, metavar="S", help="the lowest score to keep (default 0.3)")
    add("--size", type=int, metavar="PIXELS", help="of the detector's input; larger finds more")
    add("--class", dest="label", metavar="NAME", help="the class of people, if it is not person")
    add(
        "--normalisation",
        metavar="KIND",
        help="of an ONNX detector's input: 0-1, 0-255, 0-255-bgr or imagenet",
    )
    add("--batch-size", type=int, metavar="N", help="pictures at a time (default 4)")
    add("--device", help="cpu, cuda or cuda:N; by default a GPU if there is one")
    add("--no-cache", dest="cache", action="store_false", help="neither read nor write the cache")


def detect_options(arguments: Namespace) -> "DetectOptions":
    from dataclasses import fields

    from sgccca.detect.job import DetectOptions

    given = {field.name: getattr(arguments, field.name) for field in fields(DetectOptions)}
    return DetectOptions(**{name: value for name, value in given.items() if value is not None})


def run(arguments: Namespace) -> Outcome:
    from sgccca.detect.job import detect_rig, warn_of_cameras
    from sgccca.detect.sources import open_sources

    options = detect_options(arguments)
    result = detect_rig(open_sources(arguments.sources, options.fps), arguments.output, options)
    warn_of_cameras(result, options.min_score)
    ending = f"Wrote {result['output']}: {result['boxes']:,} boxes from {result['detector']}."
    return Outcome(result, f"{_camera_table(result['cameras'])}\n\n{ending}")


def _camera_table(cameras: dict[str, dict[str, Any]]) -> str:
    rows = [
        [name, *(f"{counts[column]:,}" for column in ("pictures", "cached", "boxes"))]
        for name, counts in cameras.items()
    ]
    return plain_table(["Camera", "Pictures", "From the cache", "Boxes"], rows)
