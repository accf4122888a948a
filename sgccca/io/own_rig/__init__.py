"""The user's own cameras: a folder with `rig.yaml`."""

from sgccca.io.own_rig.config import RigConfig, read_rig_config
from sgccca.io.own_rig.detections import Detections
from sgccca.io.own_rig.reader import read_rig, to_recording
from sgccca.io.own_rig.writer import write_rig_config

__all__ = [
    "Detections",
    "RigConfig",
    "read_rig",
    "read_rig_config",
    "to_recording",
    "write_rig_config",
]
