"""Find the people in videos, and write a rig with their boxes.

SOURCE is a video or a folder of frames for each camera, a folder of those, or one rig whose cameras
have them. Cameras are named by the files' stems, or by their folders if the stems are equal. A
recorder's consecutive files are one camera. A rig keeps its calibration, offsets and rates.

A video that is missing, unreadable or not of the rig's size is an error before any detection. One
that is truncated, ends early, has damaged pictures or shows nobody gets a warning.

The table has frame, camera, x, y, w, h and score. Frames keep the videos' numbers. It also has
time, in the camera's own seconds, where pictures are matched by their times; and without --every
it has held, which is 1 where an unchanged picture repeats the boxes before it. Boxes are clipped to
the picture, and of those that overlap with an IoU above 0.7 only the best is kept.

hf:MODEL is any object detector of transformers, from the hub or a folder. Weights load strictly,
and a model's own code is never run. DETR gets a shorter side of 480 to 800 pixels, and its backbone
runs in bfloat16 where the hardware has it.

onnx:FILE is an export of YOLOv5 to v11, YOLO26, YOLOX or Ultralytics' RT-DETR, and needs
onnxruntime, or onnxruntime-gpu for a GPU. Its layout and its input's range are recognised, except
that a YOLOX with one class needs --normalisation: imagenet for ByteTrack's models and for legacy
weights, and otherwise 0-255-bgr.

py:package.module:name or py:file.py:name is your own callable, or a class that makes one. Its boxes
are cached beyond an interrupted run only if it has an attribute digest, which you change with its
weights.
"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sgccca.cli.output import Outcome
from sgccca.report.text import plain_table

if TYPE_CHECKING:
    from sgccca.detect.options import DetectOptions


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
    add_detector_arguments(parser)
    add(
        "--every",
        type=int,
        metavar="N",
        help="examine every N-th frame, changed or not; by default about 5 a second, if changed",
    )
    add(
        "--fps",
        type=float,
        metavar="RATE",
        help="frames a second, for numbered images or videos that play at the wrong speed",
    )
    add("--batch-size", type=int, metavar="N", help="pictures at a time (default 4, at most 32)")
    add(
        "--workers",
        type=int,
        metavar="N",
        help="processes that share the footage and the GPUs; with --ray, the most at a time",
    )
    add("--ray", metavar="ADDRESS", help="share the footage in a Ray cluster: HOST:PORT, or auto")
    add("--no-cache", dest="cache", action="store_false", help="neither read nor write the cache")


def add_detector_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--detector",
        metavar="SPEC",
        help="hf:MODEL, onnx:FILE, or py:MODULE:FUNCTION; by default D-FINE-S, or else DETR",
    )
    add("--min-score", type=float, metavar="S", help="the lowest to keep (default 0.3)")
    add(
        "--size",
        type=int,
        metavar="PIXELS",
        help="of the detector's input, which is the shorter side for hf: and the longer for onnx:; "
        "larger finds more distant people",
    )
    add("--class", dest="label", metavar="NAME", help="the class of people, if it is not person")
    add(
        "--normalisation",
        metavar="KIND",
        help="of an ONNX detector's input: 0-1, 0-255, 0-255-bgr or imagenet",
    )
    add("--device", help="cpu, cuda or cuda:N; by default a GPU if there is one")


def detect_options(arguments: Namespace) -> "DetectOptions":
    from dataclasses import fields

    from sgccca.detect.options import DetectOptions

    given = {field.name: getattr(arguments, field.name, None) for field in fields(DetectOptions)}
    return DetectOptions(**{name: value for name, value in given.items() if value is not None})


def run(arguments: Namespace) -> Outcome:
    from sgccca.detect.job import detect_rig, warn_of_cameras
    from sgccca.detect.sources import open_sources

    options = detect_options(arguments)
    sources = open_sources(arguments.sources, options.fps)
    result = detect_rig(sources, arguments.output, options, announce=announce_estimate)
    warn_of_cameras(result, options.min_score)
    ending = f"Wrote {result['output']}: {result['boxes']:,} boxes from {result['detector']}."
    return Outcome(result, f"{_camera_table(result['cameras'])}\n\n{ending}")


def announce_estimate(estimate: str) -> None:
    print(f"detect: {estimate}", file=sys.stderr)


def _camera_table(cameras: dict[str, dict[str, Any]]) -> str:
    rows = [
        [name, *(f"{counts[column]:,}" for column in ("pictures", "examined", "cached", "boxes"))]
        for name, counts in cameras.items()
    ]
    return plain_table(["Camera", "Pictures", "Examined", "From the cache", "Boxes"], rows)
