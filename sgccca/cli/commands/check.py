"""Find faults in a rig's calibration, boxes and timing, without labels.

Names each fault with the likely cause and the fix, and then exits with status 1.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sgccca.cli.output import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("rig", type=Path, metavar="RIG", help="a folder with a rig.yaml")


def run(arguments: Namespace) -> Outcome:
    from sgccca.check import check_rig

    findings = check_rig(arguments.rig)
    return Outcome(findings.to_json(), str(findings), status=1 if findings.problems else 0)
