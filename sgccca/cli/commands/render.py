"""Write a video of the tracks: the cameras side by side, and a map with trails and counts.

Each person has one colour and one number in all panels; a box without a track is thin and grey. A
camera that has no pictures is drawn as figures on a grid. The map is the rig's plan, if it has one.

The video is H.264 in 4:2:0, which browsers and phones play. It runs from the first box to the last,
and a stretch without any box is cut to ten seconds. A GIF loops, leaves out the pictures that the
detector skipped, and may have 500 million pixels over all its frames.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sgccca.cli.options import frame_range
from sgccca.cli.output import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("rig", type=Path, metavar="RIG", help="a folder with rig.yaml")
    add("tracks", type=Path, metavar="TRACKS.csv", help="what track or associate wrote")
    add("-o", "--output", type=Path, required=True, metavar="OUT.mp4", help="an MP4, or a GIF")
    add("--frames", type=frame_range, metavar="A:B", help="only the frames from A to B - 1")
    add("--width", type=int, metavar="PIXELS", help="by default from 960 to 1920")
    add("--speed", type=float, default=1.0, metavar="S", help="1, the default, is real time")
    add("--blur", action="store_true", help="hide the face of everyone whom the detector saw")


def run(arguments: Namespace) -> Outcome:
    from sgccca.report.render import write_movie

    paths = arguments.rig, arguments.tracks, arguments.output
    result = write_movie(*paths, arguments.frames, arguments.width, arguments.speed, arguments.blur)
    (width, height), seconds = result["size"], result["frames"] / result["fps"]
    return Outcome(result, f"Wrote {result['output']}: {seconds:,.1f} s of {width}×{height}.")
