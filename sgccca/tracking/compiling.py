"""Compiles the default tracker's loops, or loads them, so that no real call has to."""

import numpy as np

from sgccca.core.scenes import to_batch
from sgccca.methods.distance import Distance
from sgccca.simulate import simulate
from sgccca.tracking import motion, trajectories
from sgccca.tracking.building import chosen_tracker
from sgccca.tracking.run import track_recording


def compile_loops() -> None:
    recording, method = simulate(0, frames=3), Distance()
    batch = to_batch(recording)
    track_recording(chosen_tracker(), recording, [(batch, method(method.connect(batch)))])
    trajectories.smoothed(np.ones(1, trajectories.OBSERVATION))
    nobody = np.zeros(0, motion.MOTION)
    motion.continuation(nobody, np.zeros(0), *motion.collapsed(nobody), motion.USUAL_GAITS)
