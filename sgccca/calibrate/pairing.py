"""Which boxes of two cameras put their people in the same place."""

import numpy as np

from sgccca.calibrate.indexing import mutual_best, simultaneous
from sgccca.calibrate.locate import Located

_GUESSED = 0.3  # the weight of a head's height where the picture cuts it off
_GATE = 14.0  # squared Mahalanobis distance


def match(
    first: Located, second: Located, slack: float = 1.0, instant: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Simultaneous boxes that prefer each other: (i, j, squared Mahalanobis distance).

    `slack` multiplies all standard deviations. `instant` replaces those of `first`.
    """
    i, j = simultaneous(first.instant if instant is None else instant, second.instant)
    reach = [
        (slack**2 * _GATE * (side.blur + side.ray[0] ** 2 + side.ray[1] ** 2)).clip(max=8 * slack)
        for side in (first, second)
    ]
    east, north = first.head[0][i] - second.head[0][j], first.head[1][i] - second.head[1][j]
    near = np.flatnonzero(east * east + north * north < reach[0][i] + reach[1][j])
    i, j = i[near], j[near]

    # The covariance is blur × I + a aᵀ + b bᵀ, inverted by the Woodbury identity.
    gap = first.head.take(i, 1) - second.head.take(j, 1)
    a, b, blur = first.ray.take(i, 1), second.ray.take(j, 1), first.blur[i] + second.blur[j]
    for vector in (gap, a, b):
        vector[2] *= np.where(first.headed[i] & second.headed[j], 1, _GUESSED)
    aa, bb, ab = (a * a).sum(0) + blur, (b * b).sum(0) + blur, (a * b).sum(0)
    along_a, along_b = (a * gap).sum(0), (b * gap).sum(0)
    determinant = aa * bb - ab**2
    explained = (bb * along_a**2 - 2 * ab * along_a * along_b + aa * along_b**2) / determinant
    apart = ((gap * gap).sum(0) - explained).clip(0) / blur / slack**2

    likelihood = -4.5 * np.log1p(apart / 6) - np.log(determinant * blur) / 2
    kept = mutual_best(i, j, likelihood) & (apart < _GATE)
    return i[kept], j[kept], apart[kept]


def closeness(apart: np.ndarray) -> np.ndarray:
    """What a match counts for: 1 if it is exact, and 0 at the gate."""
    return 1 - (apart / _GATE) ** 2
