"""A person on the ground, as a Kalman filter with constant velocity.

The state is (x, y, vx, vy) in metres and seconds. A measurement is a group's summed information
(Pxx, Pyy, Pxy, (Pm)x, (Pm)y): its mean is m, and its covariance the inverse of P.
"""

import math

import numpy as np

from sgccca.tracking.records import Settings
from sgccca.utils.jit import helper, kernel

_UNKNOWN = 1e4  # m², the variance of a place that nothing has shown
_FREEDOM = 4.0  # of the Student-t distribution of innovations

Measurement = tuple[float, float, float, float, float]  # x, y, Rxx, Ryy, Rxy


@helper
def measurement(information: np.ndarray, error: float) -> Measurement:
    """With a further `error` in metres, which the information knows nothing of."""
    xx, yy, xy = information[0] + 1 / _UNKNOWN, information[1] + 1 / _UNKNOWN, information[2]
    determinant = xx * yy - xy * xy
    xx, yy, xy = yy / determinant, xx / determinant, -xy / determinant
    x, y = xx * information[3] + xy * information[4], xy * information[3] + yy * information[4]
    return x, y, xx + error**2, yy + error**2, xy


@helper
def begin(mean: np.ndarray, covariance: np.ndarray, settings: Settings) -> None:
    for i in range(4):
        mean[i] = 0.0
        for j in range(4):
            covariance[i, j] = 0.0
        covariance[i, i] = _UNKNOWN if i < 2 else settings.speed**2


@helper
def predict(mean: np.ndarray, covariance: np.ndarray, dt: float, settings: Settings) -> None:
    """x ← F x and P ← F P Fᵀ + Q, for white-noise acceleration."""
    noise = settings.acceleration * dt
    for i in range(2):
        mean[i] += dt * mean[i + 2]
        for j in range(4):
            covariance[i, j] += dt * covariance[i + 2, j]
    for i in range(2):
        for j in range(4):
            covariance[j, i] += dt * covariance[j, i + 2]
    for i in range(2):
        covariance[i, i] += noise * dt * dt / 3
        covariance[i, i + 2] += noise * dt / 2
        covariance[i + 2, i] += noise * dt / 2
        covariance[i + 2, i + 2] += noise


@helper
def log_likelihood(mean: np.ndarray, covariance: np.ndarray, seen: Measurement) -> float:
    """Per square metre, of a Student-t distribution around the predicted place."""
    xx, yy, xy = covariance[0, 0] + seen[2], covariance[1, 1] + seen[3], covariance[0, 1] + seen[4]
    dx, dy, determinant = seen[0] - mean[0], seen[1] - mean[1], xx * yy - xy * xy
    distance = (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / determinant
    spread = math.log(2 * math.pi * math.sqrt(determinant))
    return -spread - (_FREEDOM + 2) / 2 * math.log1p(distance / _FREEDOM)


@helper
def update(
    mean: np.ndarray, covariance: np.ndarray, seen: Measurement, dt: float, settings: Settings
) -> Measurement:
    """Errors last, so measurements that come quickly after each other count for less.

    Returns the innovation and the inverse of its covariance S.
    """
    repeats = max(settings.lasting / dt, 1.0)
    xx, yy = covariance[0, 0] + repeats * seen[2], covariance[1, 1] + repeats * seen[3]
    xy = covariance[0, 1] + repeats * seen[4]
    dx, dy, determinant = seen[0] - mean[0], seen[1] - mean[1], xx * yy - xy * xy
    xx, yy, xy = yy / determinant, xx / determinant, -xy / determinant
    before = covariance.copy()
    for i in range(4):
        by_x, by_y = before[i, 0] * xx + before[i, 1] * xy, before[i, 0] * xy + before[i, 1] * yy
        mean[i] += by_x * dx + by_y * dy
        for j in range(i + 1):
            change = by_x * before[0, j] + by_y * before[1, j]
            covariance[i, j] = covariance[j, i] = before[i, j] - change
    return dx, dy, xx, yy, xy


@helper
def is_known(xx: float, yy: float) -> bool:
    """Whether anything has shown a place that has these variances."""
    return max(xx, yy) < _UNKNOWN / 10


@kernel
def smooth(
    time: np.ndarray, information: np.ndarray, visits: np.ndarray, settings: Settings
) -> np.ndarray:
    """[N, 2] positions from all of a visit's measurements [N, 5]; NaN if it has none.

    This is the modified Bryson–Frazier smoother (Bierman 1977). Going back through the filter's
    steps, λ ← λ + Hᵀ S⁻¹ (y − H P λ), the position is H (x + P λ), and then λ ← Fᵀ λ.
    Visit k has the rows from `visits[k]` to `visits[k + 1]`. Zero information is no measurement.
    """
    position, mean, covariance = np.empty((len(time), 2)), np.empty(4), np.empty((4, 4))
    for visit in range(len(visits) - 1):
        first, count = visits[visit], visits[visit + 1] - visits[visit]
        predicted, innovation = np.empty((count, 2, 4)), np.zeros((count, 5))
        begin(mean, covariance, settings)
        last_seen = -np.inf
        for k in range(count):
            n = first + k
            predict(mean, covariance, time[n] - time[max(n - 1, first)], settings)
            for axis in range(2):
                position[n, axis] = mean[axis]
                for j in range(4):
                    predicted[k, axis, j] = covariance[axis, j]
            if information[n, 0] > 0:
                seen = measurement(information[n], settings.jitter)
                terms = update(mean, covariance, seen, time[n] - last_seen, settings)
                last_seen = time[n]
                for j, term in enumerate(terms):
                    innovation[k, j] = term
        adjoint = np.zeros(4)
        for k in range(count - 1, -1, -1):
            dx, dy, xx, yy, xy = innovation[k]
            for j in range(4):
                dx, dy = dx - predicted[k, 0, j] * adjoint[j], dy - predicted[k, 1, j] * adjoint[j]
            adjoint[0] += xx * dx + xy * dy
            adjoint[1] += xy * dx + yy * dy
            for axis in range(2):
                for j in range(4):
                    position[first + k, axis] += predicted[k, axis, j] * adjoint[j]
                if last_seen == -np.inf:
                    position[first + k, axis] = np.nan
            for axis in range(2):
                adjoint[axis + 2] += (time[first + k] - time[first + max(k - 1, 0)]) * adjoint[axis]
    return position
