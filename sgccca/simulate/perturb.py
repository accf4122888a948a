"""Clean boxes made to look like a detector's, with errors that may last from frame to frame."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.linalg import solve_banded
from scipy.special import ndtr, ndtri

from sgccca.core.recording import BOX_COLUMNS, Recording
from sgccca.errors import InputError, require_between


def spoil(
    recording: Recording,
    seed: int = 0,
    dropped: float = 0.1,
    jitter: float = 0.03,
    *,
    lasting: float = 0.0,
    correlation: float = 0.9,
) -> Recording:
    """Drop a share of the boxes, and add Gaussian noise to x, y, w and h of the rest.

    Args:
        recording: Real or simulated.
        seed: Of the noise.
        dropped: The chance that a box is missed.
        jitter: The noise's standard deviation, as a share of the box's height.
        lasting: The share of both errors' variance that follows an AR(1) process along each
            person's boxes in each camera. It needs the recording's identities.
        correlation: That process's correlation from one frame number to the next.
    """
    require_between("seed", seed, 0)
    shares = {"dropped": dropped, "jitter": jitter, "lasting": lasting, "correlation": correlation}
    for name, share in shares.items():
        require_between(name, share, 0.0, 1.0)
    if lasting and recording.identity is None:
        cause = "lasting errors follow people, and the boxes have no identities"
        raise InputError(cause, "give a labelled recording, or lasting=0", recording.name)
    frame, camera = recording.table[["frame", "camera"]].to_numpy(np.int64).T
    identity = np.full(len(frame), -1) if recording.identity is None else recording.identity.numpy()
    person = np.unique(identity, return_inverse=True)[1]
    track = np.where(identity < 0, -1, person * len(recording.rig) + camera)
    noise = TrackNoise(np.random.default_rng(seed), frame, track, lasting, correlation)

    found = noise.uniform() >= dropped
    kept = recording.take(found)
    box = kept.table[BOX_COLUMNS].to_numpy(float)
    box = box + jitter * noise.take(found).normal(4) * box[:, 3:]
    box[:, 2:] = box[:, 2:].clip(1)
    return replace(kept, table=kept.table.assign(**dict(zip(BOX_COLUMNS, box.T, strict=True))))


@dataclass(frozen=True, eq=False)
class TrackNoise:
    """Random numbers for boxes, of which a share of the variance lasts along each track.

    A draw is √(1 − s)·e + √s·x for the share s. Here e is independent, and x follows the AR(1)
    process xₜ = r·xₜ₋₁ + √(1 − r²)·εₜ. So the share changes no draw's own distribution.
    """

    rng: Generator
    frame: np.ndarray  # [rows]
    track: np.ndarray  # [rows] negative for a box that continues no other
    lasting: float  # s
    correlation: float  # r

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, frame=self.frame[rows], track=self.track[rows])

    def normal(self, columns: int) -> np.ndarray:
        """[rows, columns] standard normal."""
        independent = self.rng.normal(size=(len(self.frame), columns))
        return self._mixed(independent) if self.lasting else independent

    def uniform(self) -> np.ndarray:
        """[rows] uniform from 0 to 1."""
        draw = self.rng.random(len(self.frame))
        return ndtr(self._mixed(ndtri(draw)[:, None]))[:, 0] if self.lasting else draw

    def _mixed(self, independent: np.ndarray) -> np.ndarray:
        if len(independent) == 0:
            return independent
        order = np.lexsort([self.frame, self.track])
        track, gap = self.track[order], abs(np.diff(self.frame[order]))
        carried = self.correlation**gap * ((np.diff(track) == 0) & (track[1:] >= 0))
        # A stream of its own leaves every other draw as it is without lasting errors.
        fresh = self.rng.spawn(1)[0].normal(size=independent.shape)
        fresh[1:] *= np.sqrt(1 - carried**2)[:, None]
        recursion = np.stack([np.ones(len(order)), np.append(-carried, 0)])
        process = solve_banded((1, 0), recursion, fresh)[order.argsort()]
        return np.sqrt(1 - self.lasting) * independent + np.sqrt(self.lasting) * process
