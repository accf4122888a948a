"""Find faults in a rig's calibration, boxes and timing, without labels.

Names each fault with the likely cause and the fix, and then exits with status 1.

--json gives confirmed, and each camera's ok, boxes, agreement, confirmed and advice. Each of its
problems and advice has a camera (null if all share the fault), a kind, a cause, a fix, and the
details that are in brackets below.

Faults of the matrices are inverted_homography, transposed_homography, inverted_pose,
transposed_rotation, position_as_t, opengl_axes, lens_applied_twice, swapped_cameras (other) and
uncalibrated.

Faults of the ground are ground_frame (correction, overlaps), wrong_unit (units_per_metre), degrees
and camera_moved (from_frame, until_frame).

Faults of the boxes are wrong_resolution (factor), corners_as_size, centres_as_corners,
y_from_below, upside_down, axes_exchanged, doubled_boxes (share) and per_camera_ids.

Faults of time are time_offset (frames, frame_offset), time_slip (from_frame, frames, slips),
frame_rate (ratio, frames), counter_restart (from_frame), frozen (from_frame, until_frame),
coarse_stamps (pictures), stamps_per_box and time_unit.

Where no cause is found, the kind is no_overlap, no_agreement, agreement_lost (from_frame,
until_frame) or above_horizon.

Advice is not_people, unverified_floor or rough_calibration (cameras). The last says that refining
would raise the agreement by 30% or more, and is a fault if a camera is over 1.25 m off.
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
