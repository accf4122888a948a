"""How people move: they stand, walk, turn or run, and now and then change from one gait to another.

Within a gait, velocity is an Ornstein-Uhlenbeck process. An interacting multiple model filter
(Blom and Bar-Shalom 1988) keeps one Kalman filter over (x, y, vx, vy) for each gait. A measurement
is [5]: a position in metres, and its covariance xx, xy, yy.
"""

import numpy as np

from sgccca.utils.jit import helper, kernel

GAITS = 4  # standing, walking on, turning, running
SPEED = np.array([0.12, 0.8, 0.9, 2.5])  # m/s, the standard deviation along one axis
PERSISTENCE = np.array([0.3, 5.0, 0.6, 2.0])  # seconds for which a velocity lasts
USUAL_GAITS = np.array([0.25, 0.5, 0.2, 0.05])
_GAIT_SECONDS = 1.5  # after which a gait is drawn anew
_ANYWHERE = 50.0  # metres, the standard deviation of a place of which nothing is known
_BLUR = np.diag([0.05, 0.05, 0.1, 0.1]) ** 2  # metres and m/s by which a filter is too sure
_LOST, _ASTRAY = -6.0, 0.5  # the log-probability that it is off by about so many metres

Values = np.ndarray | tuple[float, ...]

MOTION = np.dtype(
    [("mean", "f8", (GAITS, 4)), ("covariance", "f8", (GAITS, 4, 4)), ("gait", "f8", GAITS)],
    align=True,
)


@helper
def start(state: np.void, x: float, y: float, usual: np.ndarray) -> None:
    """Somebody who is anywhere around this place."""
    state["mean"][:], state["covariance"][:] = 0.0, 0.0
    for g in range(GAITS):
        state["mean"][g, 0], state["mean"][g, 1], state["gait"][g] = x, y, usual[g]
        for axis in range(2):
            state["covariance"][g, axis, axis] = _ANYWHERE**2
            state["covariance"][g, axis + 2, axis + 2] = SPEED[g] ** 2


@helper
def moments(state: np.void, weight: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> None:
    """Writes the `mean` [4] and `covariance` [4, 4] of the gaits, mixed by `weight`."""
    means, covariances = state["mean"], state["covariance"]
    for i in range(4):
        mean[i] = dot(weight, means[:, i])
    for i in range(4):
        for j in range(4):
            covariance[i, j] = 0.0
            for g in range(GAITS):
                apart = (means[g, i] - mean[i]) * (means[g, j] - mean[j])
                covariance[i, j] += weight[g] * (covariances[g, i, j] + apart)


@helper
def predict(state: np.void, seconds: float, usual: np.ndarray) -> None:
    """Mix the gaits, then x ← F x and P ← F P Fᵀ + Q in each."""
    stay, weight = np.exp(-seconds / _GAIT_SECONDS), np.empty(GAITS)
    means, covariances = np.empty((GAITS, 4)), np.empty((GAITS, 4, 4))
    for g in range(GAITS):
        total = stay * state["gait"][g] + (1 - stay) * usual[g]
        for before in range(GAITS):
            weight[before] = state["gait"][before] * (stay * (before == g) + (1 - stay) * usual[g])
            weight[before] /= total
        moments(state, weight, means[g], covariances[g])
    for g in range(GAITS):
        state["gait"][g] = stay * state["gait"][g] + (1 - stay) * usual[g]
        mean, covariance, tau, variance = means[g], covariances[g], PERSISTENCE[g], SPEED[g] ** 2
        kept = np.exp(-seconds / tau)
        reach = tau * (1 - kept)
        for i in range(2):
            mean[i], mean[i + 2] = mean[i] + reach * mean[i + 2], kept * mean[i + 2]
            for j in range(4):
                covariance[i, j] += reach * covariance[i + 2, j]
                covariance[i + 2, j] *= kept
        for i in range(2):
            for j in range(4):
                covariance[j, i] += reach * covariance[j, i + 2]
                covariance[j, i + 2] *= kept
            covariance[i, i] += variance * tau * (2 * seconds - reach * (3 - kept))
            covariance[i, i + 2] += variance * reach * (1 - kept)
            covariance[i + 2, i] += variance * reach * (1 - kept)
            covariance[i + 2, i + 2] += variance * (1 - kept * kept)
        for i in range(4):
            state["mean"][g, i] = mean[i]
            for j in range(4):
                state["covariance"][g, i, j] = covariance[i, j]


@helper
def condition(
    mean: np.ndarray, covariance: np.ndarray, slope: Values, value: float, variance: float
) -> None:
    """Kalman's update by the measurement slope · x = value ± √variance.

    The same measurement with its variance negated undoes the update.
    """
    gain = (
        dot(covariance[0], slope),
        dot(covariance[1], slope),
        dot(covariance[2], slope),
        dot(covariance[3], slope),
    )
    precision, innovation = 1 / (dot(gain, slope) + variance), value - dot(mean, slope)
    for i in range(4):
        mean[i] += precision * gain[i] * innovation
        for j in range(4):
            covariance[i, j] -= precision * gain[i] * gain[j]


@helper
def dot(a: Values, b: Values) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@helper
def correct(state: np.void, measurement: Values) -> None:
    """Each gait's Kalman update, and Bayes' rule among the gaits."""
    x, y, xx, xy, yy = measurement
    lean, density = xy / xx, np.empty(GAITS)  # y − lean·x errs independently of x
    for g in range(GAITS):
        mean, covariance = state["mean"][g], state["covariance"][g]
        density[g] = log_density(measurement, mean, covariance)
        condition(mean, covariance, (1.0, 0.0, 0.0, 0.0), x, xx)
        condition(mean, covariance, (-lean, 1.0, 0.0, 0.0), y - lean * x, yy - lean * xy)
    best, total = max(density[0], density[1], density[2], density[3]), 0.0
    for g in range(GAITS):
        state["gait"][g] = state["gait"][g] * np.exp(density[g] - best) + 1e-9
        total += state["gait"][g]
    for g in range(GAITS):
        state["gait"][g] /= total


@helper
def log_density(measurement: Values, mean: np.ndarray, covariance: np.ndarray) -> float:
    """Of a measurement, for a Gaussian whose first two axes are the position."""
    x, y = measurement[0] - mean[0], measurement[1] - mean[1]
    xx, xy = measurement[2] + covariance[0, 0], measurement[3] + covariance[0, 1]
    yy = measurement[4] + covariance[1, 1]
    determinant = xx * yy - xy * xy
    square = (yy * x * x - 2 * xy * x * y + xx * y * y) / determinant
    return -0.5 * (square + np.log(determinant)) - np.log(2 * np.pi)


@kernel
def filtered(
    time: np.ndarray,
    measurement: np.ndarray,
    opens: np.ndarray,
    wanted: np.ndarray,
    usual: np.ndarray,
) -> np.ndarray:
    """The `MOTION` after each of the rising `wanted` ones among the measurements [N, 5].

    A new path begins wherever `opens` [N] is set. The times [N] may run backwards.
    """
    states, found = np.empty(len(wanted) + 1, MOTION), 0
    state = states[-1]
    for n in range(len(time)):
        if opens[n]:
            start(state, measurement[n, 0], measurement[n, 1], usual)
        else:
            predict(state, abs(time[n] - time[n - 1]), usual)
        correct(state, measurement[n])
        if found < len(wanted) and wanted[found] == n:
            states[found], found = state, found + 1
    return states[:-1]


@kernel
def _predicted(states: np.ndarray, seconds: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """[N] the `MOTION` so many seconds [N] later."""
    later = states.copy()
    for n in range(len(later)):
        predict(later[n], seconds[n], usual)
    return later


def collapsed(states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means [N, 4] and covariances [N, 4, 4] of `MOTION` records."""
    mean = np.einsum("ng,ngi->ni", states["gait"], states["mean"])
    apart = states["mean"] - mean[:, None]
    spread = states["covariance"] + apart[..., None] * apart[..., None, :]
    return mean, np.einsum("ng,ngij->nij", states["gait"], spread)


def log_normal(gap: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """[...] the log densities of `gap` [..., D], for a mean of 0 and a `covariance` [..., D, D]."""
    shape, size = covariance.shape[:-2], gap.shape[-1]
    gap = np.broadcast_to(gap, (*shape, size)).reshape(-1, size)
    return _log_normal(gap.copy(), covariance.reshape(-1, size, size).copy()).reshape(shape)


@kernel
def _log_normal(gap: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """One axis after another, given those before it. Both arguments are overwritten."""
    density, size = np.zeros(len(gap)), gap.shape[1]
    for n, i in np.ndindex(gap.shape):
        variance = covariance[n, i, i]
        density[n] -= 0.5 * (gap[n, i] ** 2 / variance + np.log(2 * np.pi * variance))
        for j in range(i + 1, size):
            gain = covariance[n, j, i] / variance
            gap[n, j] -= gain * gap[n, i]
            for k in range(i + 1, size):
                covariance[n, j, k] -= gain * covariance[n, i, k]
    return density


def continuation(
    states: np.ndarray,
    seconds: np.ndarray,
    mean: np.ndarray,
    covariance: np.ndarray,
    usual: np.ndarray,
) -> np.ndarray:
    """[N] the log density, a square metre, that so many seconds later a person begins these paths.

    `mean` [N, 4] and `covariance` [N, 4, 4] are the paths' beginnings, with time reversed. Their
    velocity counts only as far as it fits these `MOTION` records better than it fits anybody.
    """
    later, flip = _predicted(states, seconds, usual), np.array([1, 1, -1, -1])
    mean, doubt = (mean * flip)[:, None], (covariance * np.outer(flip, flip) + _BLUR)[:, None]
    density = log_normal(mean - later["mean"], later["covariance"] + doubt) + np.log(later["gait"])
    anybody = log_normal(mean[..., 2:], SPEED[:, None, None] ** 2 * np.eye(2) + doubt[..., 2:, 2:])
    density = np.logaddexp.reduce(density, 1) - np.logaddexp.reduce(anybody + np.log(usual), 1)
    place, spread = collapsed(states)
    spread = (spread + doubt[:, 0])[:, :2, :2] + (_ASTRAY**2 + seconds**2)[:, None, None] * np.eye(
        2
    )
    return np.logaddexp(density, _LOST + log_normal(mean[:, 0, :2] - place[:, :2], spread))


@helper
def inverse(xx: float, xy: float, yy: float) -> tuple[float, float, float]:
    """Of a symmetric 2 × 2 matrix."""
    determinant = xx * yy - xy * xy
    return yy / determinant, -xy / determinant, xx / determinant


@kernel
def smoothed(time: np.ndarray, measurement: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """[N, 2] positions from past and future, for the paths between `bounds` [paths + 1].

    This is the two-filter smoother (Fraser and Potter 1969). A measurement [N, 5] may be NaN.
    """
    position, state = np.full((len(time), 2), np.nan), np.empty(1, MOTION)[0]
    mean, covariance, usual = np.empty(4), np.empty((4, 4)), USUAL_GAITS.copy()
    for path in range(len(bounds) - 1):
        first, count = bounds[path], bounds[path + 1] - bounds[path]
        information = np.zeros((count, 5))  # P⁻¹ x, and P⁻¹
        for forward in (True, False):
            started = False
            for step in range(count):
                n = first + (step if forward else count - 1 - step)
                z = measurement[n]
                z = float(z[0]), float(z[1]), float(z[2]), float(z[3]), float(z[4])
                known = np.isfinite(z[0] + z[1] + z[2] + z[3] + z[4])
                if started:
                    predict(state, abs(time[n] - time[n - 1 if forward else n + 1]), usual)
                elif known:
                    start(state, z[0], z[1], usual)
                    started = True
                else:
                    continue
                if forward and known:  # each measurement counts in one direction only
                    correct(state, z)
                moments(state, state["gait"], mean, covariance)
                xx, xy, yy = inverse(covariance[0, 0], covariance[0, 1], covariance[1, 1])
                terms = xx * mean[0] + xy * mean[1], xy * mean[0] + yy * mean[1], xx, xy, yy
                for i in range(5):
                    information[n - first, i] += terms[i]
                if known and not forward:
                    correct(state, z)
        for n in range(count):
            x, y, xx, xy, yy = information[n]
            xx, xy, yy = inverse(xx, xy, yy)
            position[first + n, 0], position[first + n, 1] = xx * x + xy * y, xy * x + yy * y
    return position
