"""Every fault that a correction can undo: of the boxes, the calibration, the ground and time.

To add one, follow `boxes.y_from_below`:

1. Write a function of one camera's `View` and the rig's `Evidence`, and decorate it with
   `@fault()`, whose arguments are for slight faults and those that exist only against others.
2. Yield a `Correction(view, kind, cause, fix)` for each way to undo the fault. Change the boxes,
   which are corners in pixels, with `replace(view, box=...)`, the calibration with
   `view.recalibrated`, and the clock with `view.retimed`. `cause` follows the camera's name in the
   message. Cameras share a fault if its `kind` and `fix` are the same.
3. List the `kind` in cli/commands/check.py, and plant the fault in tests/check/test_properties.py.

The function judges nothing itself, since `Diagnosis` tries every correction.
"""

from sgccca.check.faults import boxes, calibration, ground, time
from sgccca.check.faults.registry import FAULTS, Fault

__all__ = ["FAULTS", "Fault", "boxes", "calibration", "ground", "time"]
