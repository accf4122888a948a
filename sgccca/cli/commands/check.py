"""Find faults in a rig's calibration, boxes and timing, without labels.

Names each faulty camera with the likely cause and the fix, and then exits with status 1.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sgccca.cli.output import Outcome
from sgccca.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("rig", type=Path, metavar="RIG", help="a folder with a rig.yaml")


def run(arguments: Namespace) -> Outcome:
    from sgccca.check import check
    from sgccca.io.own_rig import Detections, read_rig, read_rig_config

    config = read_rig_config(arguments.rig)
    recording = read_rig(config, embeddings=False)
    if not len(recording):
        raise InputError("has no boxes to check", "add the detections", arguments.rig)
    findings = check(recording, timed=Detections(config).by_time)
    return Outcome(findings.to_json(), str(findings), status=1 if findings.problems else 0)
