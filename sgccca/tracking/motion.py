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
    """x ← F x and P ← F P Fᵀ + Q, for white-noise acceleration. `dt` may be negative."""
    noise = settings.acceleration * abs(dt)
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
) -> None:
    """Errors last, so measurements that come quickly after each other count for less."""
    repeats = max(settings.lasting / abs(dt), 1.0)
    xx, yy = covariance[0, 0] + repeats * seen[2], covariance[1, 1] + repeats * seen[3]
    xy = covariance[0, 1] + repeats * seen[4]
    dx, dy, determinant = seen[0] - mean[0], seen[1] - mean[1], xx * yy - xy * xy
    before = covariance.copy()
    for i in range(4):
        by_x = (before[i, 0] * yy - before[i, 1] * xy) / determinant
        by_y = (before[i, 1] * xx - before[i, 0] * xy) / determinant
        mean[i] += by_x * dx + by_y * dy
        for j in range(i + 1):
            change = by_x * before[0, j] + by_y * before[1, j]
            covariance[i, j] = covariance[j, i] = before[i, j] - change


@kernel
def smooth(
    time: np.ndarray, information: np.ndarray, opens: np.ndarray, settings: Settings
) -> np.ndarray:
    """[N, 2] positions from all of a visit's measurements [N, 5]; NaN if it has none.

    A filter runs each way, and the two are joined by their precisions (Fraser and Potter 1969).
    `opens` [N] marks each visit's first instant. Zero information stands for no measurement.
    """
    total, mean, covariance = np.zeros((len(time), 5)), np.empty(4), np.empty((4, 4))
    for backward in (False, True):
        last = last_seen = 0.0
        for step in range(len(time)):
            n = len(time) - 1 - step if backward else step
            if step == 0 or opens[n + backward]:
                begin(mean, covariance, settings)
                last, last_seen = time[n], -np.inf
            predict(mean, covariance, time[n] - last, settings)
            last = time[n]
            if backward:  # the forward filter has this instant's measurement already
                _add_information(total[n], mean, covariance)
            if information[n, 0] > 0:
                seen = measurement(information[n], settings.jitter)
                update(mean, covariance, seen, last - last_seen, settings)
                last_seen = last
            if not backward:
                _add_information(total[n], mean, covariance)
    position = np.full((len(time), 2), np.nan)
    for n in range(len(time)):
        seen = measurement(total[n], 0.0)
        if is_known(seen[2], seen[3]):
            position[n, 0], position[n, 1] = seen[0], seen[1]
    return position


@helper
def is_known(xx: float, yy: float) -> bool:
    """Whether anything has shown a place that has these variances."""
    return max(xx, yy) < _UNKNOWN / 10


@helper
def _add_information(total: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> None:
    determinant = covariance[0, 0] * covariance[1, 1] - covariance[0, 1] ** 2
    xx, yy = covariance[1, 1] / determinant, covariance[0, 0] / determinant
    xy = -covariance[0, 1] / determinant
    for term, value in enumerate(
        (xx, yy, xy, xx * mean[0] + xy * mean[1], xy * mean[0] + yy * mean[1])
    ):
        total[term] += value
