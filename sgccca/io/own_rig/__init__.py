"""The user's own cameras: a folder with `rig.yaml`."""

from sgccca.io.own_rig.description import Description, read_description
from sgccca.io.own_rig.detections import Detections
from sgccca.io.own_rig.reader import read_rig, to_recording
from sgccca.io.own_rig.writer import write_description

__all__ = [
    "Description",
    "Detections",
    "read_description",
    "read_rig",
    "to_recording",
    "write_description",
]
