"""Write a page on which to draw a rig's area, zones and lines, and to place its floor plan.

The page shows each camera's empty view, and gives the lines to paste into rig.yaml. For cameras
without a calibration, points that you match with the plan come as a table for `sgccca calibrate
--points`. `sgccca run` writes this page too. Someone who hardly moved may show in it.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sgccca.cli.output import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("rig", type=Path, metavar="RIG", help="a folder with a rig.yaml; it needs no boxes")
    add("-o", "--output", type=Path, required=True, metavar="PAGE.html", help="the page to write")


def run(arguments: Namespace) -> Outcome:
    from sgccca.io.own_rig import read_rig_config
    from sgccca.report.drawing import write_drawing_page

    result = write_drawing_page(read_rig_config(arguments.rig), arguments.output)
    return Outcome(result, f"Wrote {arguments.output}; open it in a browser.")
