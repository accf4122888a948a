"""Follow the cameras' streams, and write what happens as events.

Each camera of the calibrated rig needs a `stream`, by RTSP or HTTP. Events are appended to
DIR/events.jsonl. The same command again goes on with the same people and numbers, even after a
kill. It runs until it is stopped.
"""

import math
import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from sgccca.cli.commands.detect import add_detector_arguments, detect_options
from sgccca.cli.options import add_tracker_argument
from sgccca.cli.output import Outcome, count_people
from sgccca.errors import require_between


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("rig", type=Path, help="a folder with rig.yaml")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="for events and state")
    add(
        "--mqtt",
        metavar="URL",
        help="also publish to mqtt[s]://[USER:PASSWORD@]HOST[:PORT][/PREFIX]; ${NAME} in it "
        "comes from the environment",
    )
    add("--seconds", type=float, default=math.inf, metavar="N", help="stop after so long")
    add_detector_arguments(parser)
    add(
        "--every",
        type=int,
        metavar="N",
        help="take every N-th frame of the rig's fps, or of 30; by default 5 instants a second",
    )
    add("--method", help="raylink, unless a checkpoint is given")
    add("--checkpoint", type=Path, metavar="FILE", help="a best.ckpt that sgccca train wrote")
    add_tracker_argument(parser)


def run(arguments: Namespace) -> Outcome:
    from sgccca.io.own_rig import read_rig_config
    from sgccca.live.session import Session, describe_pace
    from sgccca.pipeline.runner import Runner
    from sgccca.tracking.building import chosen_tracker

    require_between("--seconds", arguments.seconds, 0.1)
    config, options = read_rig_config(arguments.rig), detect_options(arguments)
    runner, tracker = (
        Runner(arguments.method, arguments.checkpoint),
        chosen_tracker(arguments.tracker),
    )
    session = Session(config, runner, tracker, options, arguments.mqtt, _say)
    result = session.run(arguments.output, arguments.seconds)
    lines = [
        f"Followed the cameras for {result['seconds']:,.0f} s: {describe_pace(result)}.",
        f"Events added to {result['output']}: {sum(result['events'].values()):,}. "
        f"Still there: {count_people(result['present'])}.",
    ]
    if waiting := result["unpublished"]:
        lines.append(f"Events that the broker gets from the next run: {waiting:,}.")
    return Outcome(result, "\n".join(lines))


def _say(line: str) -> None:
    sys.stderr.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {line}\n")  # whole, among threads
