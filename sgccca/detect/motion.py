"""Tells the pictures in which something has changed from those that need no detector."""

import numpy as np

from sgccca.video.picture import Picture

# Grey levels by which a cell must differ. The least is above what a codec's key frames change;
# the most holds where so much moves that the noise cannot be estimated.
_LEAST_CHANGE, _MOST_CHANGE = 10, 24
_NOISE_QUANTILE, _NOISES = 0.75, 5  # for normal noise, that is about six standard deviations
_LEAST_CELLS = 2


class MotionGate:
    """Compares one camera's pictures with the last that it let through, so slow changes add up."""

    def __init__(self) -> None:
        self._reference: np.ndarray | None = None

    def changed(self, picture: Picture) -> bool:
        cells = picture.thumbnail().astype(np.int16)
        if self._reference is not None and self._reference.shape == cells.shape:
            change = cells - self._reference
            # From neighbouring cells, or a change of light would pass for noise and hide people.
            rough = np.diff(change[:, ::4, ::4].reshape(3, -1), prepend=0) / np.sqrt(2)
            noise = np.quantile(abs(rough).max(0), _NOISE_QUANTILE)
            threshold = np.clip(_NOISES * noise, _LEAST_CHANGE, _MOST_CHANGE)
            if np.count_nonzero(abs(change).max(0) > threshold) < _LEAST_CELLS:
                return False
        self._reference = cells
        return True
