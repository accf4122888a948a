"""Clean boxes made to look like a detector's."""

from dataclasses import replace

import numpy as np

from sgccca.core.recording import BOX_COLUMNS, Recording
from sgccca.errors import require_between


def spoil(
    recording: Recording, seed: int = 0, dropped: float = 0.1, jitter: float = 0.03
) -> Recording:
    """Drop a share of the boxes, and add Gaussian noise to x, y, w and h of the rest.

    Args:
        recording: Real or simulated.
        seed: Of the noise.
        dropped: The chance that a box is missed.
        jitter: The noise's standard deviation, as a share of the box's height.
    """
    require_between("seed", seed, 0)
    require_between("dropped", dropped, 0.0, 1.0)
    require_between("jitter", jitter, 0.0, 1.0)
    rng = np.random.default_rng(seed)
    kept = recording.take(rng.random(len(recording)) >= dropped)
    box = kept.table[BOX_COLUMNS].to_numpy(float)
    box = box + rng.normal(0, jitter, box.shape) * box[:, 3:]
    box[:, 2:] = box[:, 2:].clip(1)
    return replace(kept, table=kept.table.assign(**dict(zip(BOX_COLUMNS, box.T, strict=True))))
