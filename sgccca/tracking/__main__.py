"""`python -m sgccca.tracking` compiles the tracker's loops, so that no real call has to."""

import numpy as np

from sgccca.core.scenes import to_batch
from sgccca.methods.distance import Distance
from sgccca.simulate import simulate
from sgccca.tracking import trajectories
from sgccca.tracking.people import track_recording

if __name__ == "__main__":
    recording, method = simulate(0, frames=3), Distance()
    batch = to_batch(recording)
    track_recording(recording, [(batch, method(method.connect(batch)))])
    trajectories.smoothed(np.ones(1, trajectories.OBSERVATION))
