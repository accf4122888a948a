"""The measurement model: how each camera's detector shows a body, fitted as the tracker goes.

Its parameters are ratios of running sums, which begin with what is usual for a detector.
"""

import numpy as np

from sgccca.geometry.body import EDGE_STD, GROSS_STD, HIDDEN_MEAN, HIDDEN_STD, RADIUS
from sgccca.geometry.person import PERSON_HEIGHT
from sgccca.tracking.bodies.records import EDGE, Sensor
from sgccca.tracking.motion import USUAL_GAITS, condition, dot, inverse
from sgccca.utils.arrays import NONE
from sgccca.utils.jit import helper

COVERS = 4  # steps from a body in full view to one that is hidden
SIGHTS = 4  # steps from a body outside the picture to one that is wholly inside
SCORES = 20  # steps of a score over its camera's best; an unknown one counts as the best
OVERLAPS = np.array([0.2, 0.45])  # IoUs with a better box that divide the steps
BLOCKED = 0.1  # the probability that something unknown hides a person from a camera
ANYWHERE = 100.0  # metres, the standard deviation of a new body's place

_PRIOR = 20.0  # boxes that the usual values are worth
_MEMORY = 5_000.0  # boxes after which a sum begins to forget
_SHAPE_STD = 0.2, 0.06  # metres by which people's heights and radii differ, children included
_WARP = np.outer([1, 0.2, 0.2], [0.1, 0.1, 0.04, 0.03])  # metres, and their growth a metre
_COURSE = 2.0  # seconds after which a box's course in its picture says little
_SWERVE = 0.4  # m/s by which it leaves that course


def usual_sensor(cameras: int) -> Sensor:
    def sums(mean: np.ndarray, count: float, *leading: int) -> np.ndarray:
        pair = count * np.stack(np.broadcast_arrays(mean, 1.0), -1)
        return np.broadcast_to(pair, (*leading, *pair.shape)).copy()

    cover, edges = np.linspace(0, 1, COVERS), np.zeros((cameras, 3, COVERS), EDGE)
    edges["all"] = _PRIOR
    edges["hidden"] = _PRIOR * ([[0.03], [0.02], [0.1]] + cover * [[0.25], [0.03], [0.5]])
    edges["close"] = 0.95 * _PRIOR - edges["hidden"]
    edges["square"] = edges["close"] * EDGE_STD[:, None] ** 2
    edges["jumps"], edges["jump"] = _PRIOR / 4, _PRIOR / 4 * 0.07**2
    genuine = (0.3 + 0.67 * np.linspace(0, 1, SCORES) ** 2) * [[1.0], [0.8], [0.4]]
    return Sensor(
        edges=edges,
        detected=sums(
            np.array([[0.01], [0.3], [0.8], [1]]) * (0.95 - 0.6 * cover), _PRIOR, cameras
        ),
        genuine=sums(genuine, _PRIOR / 4, cameras),
        best_score=np.zeros(cameras),
        same_id=sums(np.array(0.8), _PRIOR, cameras),
        warp=np.zeros((cameras, _WARP.size)),
        warp_covariance=np.tile(np.diag(_WARP.ravel() ** 2), (cameras, 1, 1)),
        shape=sums(np.array([PERSON_HEIGHT, RADIUS]), _PRIOR),
        gaits=sums(USUAL_GAITS, _PRIOR),
    )


@helper
def average(sums: np.ndarray) -> float:
    return sums[0] / sums[1]


@helper
def add(sums: np.ndarray, value: float, weight: float) -> None:
    kept = 1 - weight / _MEMORY
    sums[0], sums[1] = kept * sums[0] + weight * value, kept * sums[1] + weight


@helper
def usual_gaits(sensor: Sensor) -> np.ndarray:
    """[GAITS] shares, of which none is so small that its gait could not be noticed."""
    return 0.96 * sensor.gaits[:, 0] / sensor.gaits[:, 1] + 0.01


@helper
def birth_prior(body: np.void, x: float, y: float, shape: np.ndarray) -> None:
    """Makes the `GAUSSIAN` anybody, anywhere around a place."""
    mean, covariance = body["mean"], body["covariance"]
    mean[0], mean[1], covariance[:] = x, y, 0.0
    for i in range(2):
        covariance[i, i], covariance[i + 2, i + 2] = ANYWHERE**2, _SHAPE_STD[i] ** 2
        mean[i + 2] = average(shape[i])


@helper
def reset_view(view: np.void) -> None:
    """Makes it the `VIEW` of a body that this camera has never seen."""
    view["seen"], view["local_id"], view["trust"] = -np.inf, NONE, 0.0
    view["box"], view["evidence"], view["margin"] = NONE, 0.0, np.inf
    view["blocked"], view["cover"] = BLOCKED, 1


@helper
def chance_of_box(view: np.void) -> float:
    return view["detection"] * (1 - view["blocked"])


@helper
def excess(body: np.ndarray, box: np.void, k: int) -> float:
    """Metres by which a body [4] sticks out of edge k."""
    return dot(body, box["slope"][k]) + box["offset"][k]


@helper
def within_reach(body: np.void, reach: float, box: np.void) -> bool:
    """A quick test that spares `explain` the boxes of other people."""
    for k in (0, 2, 1):  # noqa: SIM110, as Numba has no generators
        if not abs(excess(body["mean"], box, k)) < reach + box["cut"][k]:
            return False
    return True


@helper
def _normal(value: float, variance: float) -> float:
    return np.exp(-0.5 * value * value / variance) / np.sqrt(2 * np.pi * variance)


@helper
def _spread(covariance: np.ndarray, slope: np.ndarray) -> float:
    """The variance of slope · x."""
    total = 0.0
    for i in range(4):
        total += slope[i] * dot(covariance[i], slope)
    return total


@helper
def _jump(box: np.void, view: np.void, k: int) -> float:
    """Metres by which an edge lies off the course that it had in its picture."""
    expected = view["excess"][k] + view["rate"][k] * (box["time"] - view["seen"])
    return excess(view["reference"], box, k) - expected


@helper
def explain(
    body: np.void, box: np.void, view: np.void, edges: np.ndarray, site: np.ndarray
) -> float:
    """The log density of a box, for a `GAUSSIAN` body that is then updated by it, edge by edge.

    An edge's excess is close, hidden or gross, as `geometry.body` has it. Row k of `site` [4, 4]
    gets the one measurement that stands for edge k (value, variance), and the chances of close and
    hidden. Errors last, so a box that keeps the course of this `view` is likely wherever it lies.
    """
    mean, covariance, elapsed = body["mean"], body["covariance"], box["time"] - view["seen"]
    lasting = 0.99 * np.exp(-elapsed / _COURSE) if view["trust"] > 0 else 0.0
    density, on_course = 1.0, 1.0
    for k in (0, 2, 1, 3):  # the lower edge is the least reliable, and is best judged last
        slope, part = box["slope"][k], box["part"][k]
        fit = edges[box["camera"], part, view["cover"]]
        close, hidden = fit["close"] / fit["all"], fit["hidden"] / fit["all"]
        gross = max(1 - close - hidden, 0.02)
        if box["cut"][k]:
            close, hidden, gross = 0.2, 0.75, 0.05
        error, spread = excess(mean, box, k), _spread(covariance, slope)
        noise = spread + fit["square"] / fit["close"] + box["pixel"] ** 2
        hidden_noise, gross_noise = noise + HIDDEN_STD[part] ** 2, noise + GROSS_STD[part] ** 2
        close *= _normal(error, noise)
        hidden *= _normal(error - HIDDEN_MEAN[part], hidden_noise)
        gross = gross * _normal(error, gross_noise) + 1e-30
        total = close + hidden + gross
        density *= total
        if lasting > 0:
            variance = fit["jump"] / fit["jumps"] + (_SWERVE * elapsed) ** 2 + 1e-4
            on_course *= 1 - lasting + lasting * _normal(_jump(box, view, k), variance) / total
        gain = close / noise + hidden / hidden_noise + gross / gross_noise
        site[k, 0] = HIDDEN_MEAN[part] * hidden / hidden_noise / gain - box["offset"][k]
        site[k, 1], site[k, 2], site[k, 3] = total / gain - spread, close / total, hidden / total
        condition(mean, covariance, slope, site[k, 0], site[k, 1])
    return np.log(density) + min(max(np.log(on_course), -view["trust"]), view["trust"])


@helper
def likelihood_ratio(
    body: np.void, box: np.void, view: np.void, sensor: Sensor, site: np.ndarray
) -> float:
    """log p(box | this body) / p(box | false). The body is updated as by `explain`."""
    ratio = explain(body, box, view, sensor.edges, site) - box["clutter"]
    if box["local_id"] >= 0 and view["local_id"] >= 0:
        same = min(average(sensor.same_id[box["camera"]]), 0.98)
        ratio += np.log(same / 0.1 if box["local_id"] == view["local_id"] else (1 - same) / 0.9)
    return ratio


@helper
def measure(prior: np.void, estimate: np.void, measurement: np.ndarray) -> None:
    """Writes the one `measurement` [5] of position that turns a prior into an estimate."""
    before, after, mean = prior["covariance"], estimate["covariance"], estimate["mean"]
    a, b, c = inverse(before[0, 0], before[0, 1], before[1, 1])
    xx, xy, yy = inverse(after[0, 0], after[0, 1], after[1, 1])
    xx, xy, yy = inverse(xx - a + 0.01, xy - b, yy - c + 0.01)
    x, y = mean[0] - prior["mean"][0], mean[1] - prior["mean"][1]
    x, y = a * x + b * y, b * x + c * y
    measurement[0], measurement[1] = mean[0] + xx * x + xy * y, mean[1] + xy * x + yy * y
    measurement[2], measurement[3], measurement[4] = xx, xy, yy


@helper
def warp_terms(box: np.void, k: int, terms: np.ndarray) -> None:
    """[12] how edge k moves if its camera sees all bodies displaced, by an affine map of place."""
    for i in range(4):
        terms[i] = box["slope"][k, i]
        terms[4 + i], terms[8 + i] = terms[i] * box["place"][0], terms[i] * box["place"][1]


@helper
def learn_edges(body: np.void, box: np.void, view: np.void, sensor: Sensor, weight: float) -> None:
    """A step of expectation-maximisation with this `weight`, given the body's final `GAUSSIAN`.

    The view's course follows the box, as in an alpha-beta filter that ignores gross jumps.
    """
    elapsed, kept = box["time"] - view["seen"], 1 - weight / _MEMORY
    for k in range(4):
        fit = sensor.edges[box["camera"], box["part"][k], view["cover"]]
        error, usual = excess(body["mean"], box, k), fit["jump"] / fit["jumps"]
        jump = _jump(box, view, k) if elapsed < 1 else 0.0
        ordinary = min(9 * usual / (jump * jump + 1e-12), 1.0)
        speed_up = ordinary * jump * min(elapsed / 0.25, 0.5) / max(elapsed, 0.04)
        view["rate"][k] = view["rate"][k] + speed_up if elapsed < 1 else 0.0
        view["excess"][k] = error - 0.3 * jump * (ordinary == 1)
        if box["cut"][k] or weight == 0:
            continue
        close, hidden = weight * view["site"][k, 2], weight * view["site"][k, 3]
        square = error * error + _spread(body["covariance"], box["slope"][k])
        fit["all"], fit["hidden"] = kept * fit["all"] + weight, kept * fit["hidden"] + hidden
        fit["close"] = kept * fit["close"] + close
        fit["square"] = kept * fit["square"] + close * square
        fit["jumps"] = kept * fit["jumps"] + weight * (elapsed < 1)
        fit["jump"] = kept * fit["jump"] + weight * min(jump * jump, 6 * usual)
        _learn_warp(box, k, error, view["site"][k, 1] / (0.3 * (weight - hidden) + 1e-9), sensor)
    for i in range(4):
        view["reference"][i] = body["mean"][i]


@helper
def _learn_warp(box: np.void, k: int, error: float, variance: float, sensor: Sensor) -> None:
    """Recursive least squares."""
    warp, covariance = sensor.warp[box["camera"]], sensor.warp_covariance[box["camera"]]
    terms, gain = np.empty(len(warp)), np.zeros(len(warp))
    warp_terms(box, k, terms)
    for i in range(len(warp)):
        for j in range(len(warp)):
            gain[i] += covariance[i, j] * terms[j]
        variance += gain[i] * terms[i]
    for i in range(len(warp)):
        step = gain[i] / variance
        warp[i] += step * error
        for j in range(len(warp)):
            covariance[i, j] -= step * gain[j]
