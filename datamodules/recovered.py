"""`data.calibration=self`: any setup, with its published calibration taken away."""

from dataclasses import replace

from sgccca.core.recording import Recording
from sgccca.core.scenes import warn_above_horizon
from sgccca.geometry.rig import Rig

from .splits import Splits


def with_recovered_rigs(splits: Splits, seed: int) -> Splits:
    """Each rig is recovered from its training frames; if it has none, from its first split's."""
    from sgccca.calibrate import self_calibrated

    recovered: dict[Rig, Rig] = {}

    def recalibrated(recording: Recording) -> Recording:
        if recording.rig not in recovered:
            recovered[recording.rig] = self_calibrated(replace(recording, identity=None), seed)
        recording = replace(recording, rig=recovered[recording.rig])
        warn_above_horizon(recording)
        return recording

    train, val = (list(map(recalibrated, part)) for part in (splits.train, splits.val))
    test = val if splits.validates_on_test else list(map(recalibrated, splits.test))
    return Splits(train, val, test)
