"""Which body makes which box, within one instant.

One camera at a time is matched by the likelihood ratio against a false box, given each body's
prediction and its boxes in the other cameras. Such sweeps find a local best, so they start twice:
from the predictions, and from the method's groups.
"""

import numpy as np

from sgccca.geometry.body import share_covered, share_in_view
from sgccca.ops.compiled_assignment import assign, margin
from sgccca.tracking.bodies.records import ALIVE, Scene, Sensor, copy, distance, presence, scatter
from sgccca.tracking.bodies.sensor import (
    COVERS,
    SIGHTS,
    average,
    chance_of_box,
    likelihood_ratio,
    measure,
    within_reach,
)
from sgccca.tracking.motion import GAITS, condition, log_density
from sgccca.utils.arrays import NONE
from sgccca.utils.jit import helper

helper(share_covered)
helper(share_in_view)

_CLEAR = 4.0  # the margin that a match needs in the first sweep, so that easy ones come first
_SWEEPS = 3
_LOST, _ASTRAY = -5.0, 0.4  # log-probability that a prediction is off by about so many metres


@helper
def update_visibility(b: int, bodies: np.ndarray, examined: np.ndarray, scene: Scene) -> None:
    """How well each camera sees body b past the other `bodies`, and so how likely a box is."""
    body, views, cameras = bodies[b]["estimate"]["mean"], scene.views[b], scene.cameras
    for c in range(len(views)):
        view, centre, free = views[c], cameras.centre[c], 1.0
        inside = share_in_view(cameras.frustum[c], body)
        for other in range(len(bodies) * (inside > 0)):
            covered = share_covered(centre, body, bodies[other]["estimate"]["mean"])
            if covered > 0 and other != b:
                free *= 1 - covered * presence(bodies[other])
        view["sight"] = (inside > 0) + (inside > 1 / 3) + (inside > 2 / 3)
        view["covered"], view["cover"] = 1 - free, min(int((1.1 - free) * COVERS), COVERS - 1)
        view["expected"] = average(scene.sensor.detected[c, view["sight"], view["cover"]])
        view["detection"] = examined[c] * view["expected"]


@helper
def reach(body: np.void) -> float:
    """Metres within which the edges of a `GAUSSIAN` body's box can lie."""
    return 0.6 + 4 * np.sqrt(scatter(body))


@helper
def release(body: np.void, view: np.void, boxes: np.ndarray) -> None:
    """Take one camera's word out of a body's estimate."""
    if view["box"] != NONE:
        box, site, estimate = boxes[view["box"]], view["site"], body["estimate"]
        for k in range(4):
            slope = box["slope"][k]
            condition(estimate["mean"], estimate["covariance"], slope, site[k, 0], -site[k, 1])
        box["owner"] = view["box"] = NONE
    body["evidence"] -= view["evidence"]
    view["evidence"] = 0.0


@helper
def _seen(view: np.void) -> float:
    """The log-probability of a box that has come; a camera can surprise."""
    return np.log(max(chance_of_box(view), 0.05))


@helper
def claim(b: int, body: np.void, view: np.void, n: int, boxes: np.ndarray, sensor: Sensor) -> None:
    """Body b makes box n in this view, or none."""
    view["box"], view["evidence"] = n, np.log(1 - chance_of_box(view))
    if n != NONE:
        ratio = likelihood_ratio(body["estimate"], boxes[n], view, sensor, view["site"])
        boxes[n]["owner"], view["evidence"] = b, _seen(view) + ratio
    body["evidence"] += view["evidence"]


@helper
def same_group(box: np.void, views: np.ndarray, boxes: np.ndarray) -> int:
    """How many of a body's boxes the method has put in one group with this one."""
    count = 0
    for view in views:
        count += view["box"] != NONE and boxes[view["box"]]["group"] == box["group"]
    return count


@helper
def _match_camera(boxes: np.ndarray, first: int, stop: int, least: float, scene: Scene) -> None:
    """Match one camera's boxes anew. A match with less than the `least` margin is left open."""
    bodies, sensor, alive = scene.bodies, scene.sensor, scene.counts[ALIVE]
    views, trial = scene.views[:, boxes[first]["camera"]], bodies[-1]["estimate"]
    gain, near, rows = np.empty((alive, stop - first)), np.empty(alive, np.int64), 0
    for n in range(first, stop):
        boxes[n]["rival"] = -np.inf
    for b in range(alive):
        body, view, best = bodies[b], views[b], -np.inf
        release(body, view, boxes)
        # However seldom this camera has found such people, it must be able to learn better.
        chance = max(chance_of_box(view), 0.3 * view["sight"] / SIGHTS) + 1e-9
        real, within = chance * presence(body) + 1e-300, reach(body["estimate"])
        for n in range(first, stop):
            box, own = boxes[n], -np.inf
            if within_reach(body["estimate"], within, box):
                copy(body["estimate"], trial)
                ratio = likelihood_ratio(trial, box, view, sensor, view["site"])
                ratio += scene.settings.method_weight * same_group(box, scene.views[b], boxes)
                own = ratio + np.log(real / (1 - real))
                # A doubtful body gets what nobody else wants, or it could never prove itself.
                left_over = 1e-3 * (ratio + np.log(chance / (1 - chance)))
                own = left_over if left_over > max(own, 0.0) else own
                box["rival"], best = max(box["rival"], own), max(best, own)
            gain[rows, n - first] = own
        view["margin"] = -best
        if best > 0:
            near[rows], rows = b, rows + 1
        else:
            claim(b, body, view, NONE, boxes, sensor)
    match = assign(gain[:rows])
    for row in range(rows):
        b, n = near[row], NONE if match[row] == NONE else first + match[row]
        if n != NONE:
            views[b]["margin"] = boxes[n]["margin"] = margin(gain[:rows], match, row)
        else:  # it has lost to another, whose lead tells how surely
            wanted = first + gain[row].argmax()
            views[b]["margin"] += boxes[wanted]["rival"]
        if n == NONE or views[b]["margin"] >= least:
            claim(b, bodies[b], views[b], n, boxes, sensor)


@helper
def _sweep(boxes: np.ndarray, turn: int, least: float, scene: Scene) -> bool:
    """Every camera, from the one of box `turn` on; returns whether any box changed hands."""
    before = np.empty(len(boxes), np.int64)
    for n in range(len(boxes)):
        before[n] = boxes[n]["owner"]
    for step in range(len(boxes)):
        first = stop = (turn + step) % len(boxes)
        if first == 0 or boxes[first - 1]["camera"] != boxes[first]["camera"]:
            while stop < len(boxes) and boxes[stop]["camera"] == boxes[first]["camera"]:
                stop += 1
            _match_camera(boxes, first, stop, least, scene)
    changed = False
    for n in range(len(boxes)):
        changed |= before[n] != boxes[n]["owner"]
    return changed


@helper
def _fit(b: int, given: np.ndarray, boxes: np.ndarray, scene: Scene) -> float:
    """The log-likelihood ratio if body b made the boxes `given` [C], against nobody's."""
    body, views, spare = scene.bodies[b], scene.views[b], scene.views[-1, 0]["site"]
    trial, total, seen = scene.bodies[-1]["estimate"], 0.0, False
    copy(body["prior"], trial)
    for c in range(len(views)):
        if given[c] == NONE:
            total += np.log(1 - chance_of_box(views[c]))
            continue
        box, seen = boxes[given[c]], True
        total += _seen(views[c]) + likelihood_ratio(trial, box, views[c], scene.sensor, spare)
        for other in given[:c]:
            if other != NONE and boxes[other]["group"] == box["group"]:
                total += scene.settings.method_weight
    if seen:
        total += _tails(body, trial, scene.settings.sway)
    return np.logaddexp(total + body["existence"], 0.0) - np.logaddexp(body["existence"], 0.0)


@helper
def _tails(body: np.void, estimate: np.void, sway: float) -> float:
    """What the true prediction, a mixture with heavy tails, adds to its Gaussian stand-in."""
    prior, motion, z = body["prior"], body["motion"], np.empty(5)
    measure(prior, estimate, z)
    stand_in = log_density(z, prior["mean"], prior["covariance"])
    z[2], z[4], density = z[2] + sway**2, z[4] + sway**2, 1e-300
    for g in range(GAITS):
        own = log_density(z, motion["mean"][g], motion["covariance"][g])
        density += motion["gait"][g] * np.exp(own)
    z[2], z[4] = z[2] + _ASTRAY**2, z[4] + _ASTRAY**2
    density += np.exp(_LOST + log_density(z, prior["mean"], prior["covariance"]))
    return np.log(density) - stand_in


@helper
def _matches(scene: Scene) -> np.ndarray:
    """[bodies, C] each one's boxes."""
    given = np.empty((scene.counts[ALIVE], scene.views.shape[1]), np.int64)
    for b, c in np.ndindex(given.shape):
        given[b, c] = scene.views[b, c]["box"]
    return given


@helper
def _adopt(given: np.ndarray, boxes: np.ndarray, scene: Scene) -> bool:
    """Each body makes the boxes `given` [bodies, C]; returns whether that changed anything."""
    bodies, views, changed = scene.bodies, scene.views, False
    for b in range(len(given)):
        for view, n in zip(views[b], given[b]):  # noqa: B905, as Numba has no strict
            if view["box"] != n:
                release(bodies[b], view, boxes)
                changed = True
    for b in range(len(given)):
        for view, n in zip(views[b], given[b]):  # noqa: B905
            if view["box"] == NONE:
                release(bodies[b], view, boxes)
                claim(b, bodies[b], view, n, boxes, scene.sensor)
    return changed


@helper
def _by_groups(boxes: np.ndarray, scene: Scene) -> np.ndarray:
    """[bodies, C] the one of the method's groups that each body would best make."""
    groups, index, found = (
        np.full((len(boxes) + 1, scene.views.shape[1]), NONE),
        np.empty(len(boxes), np.int64),
        0,
    )
    for n in range(len(boxes)):
        if boxes[n]["group"] == n:
            index[n], found = found, found + 1
        groups[index[boxes[n]["group"]], boxes[n]["camera"]] = n
    gain = np.zeros((scene.counts[ALIVE], found))
    for b in range(len(gain)):
        prior = scene.bodies[b]["prior"]
        within = reach(prior)
        for n in range(len(boxes)):
            if boxes[n]["group"] == n and within_reach(prior, within, boxes[n]):
                gain[b, index[n]] = 1e-3 + max(_fit(b, groups[index[n]], boxes, scene), 0.0)
    given, match = np.empty((len(gain), groups.shape[1]), np.int64), assign(gain)
    for b, c in np.ndindex(given.shape):
        given[b, c] = groups[match[b], c]  # NONE is the last group, which has no box
    return given


@helper
def _fuse(best: np.ndarray, boxes: np.ndarray, scene: Scene) -> None:
    """`best` [bodies, C] takes over the present matches, in each part where they fit better."""
    now, part, lead = _matches(scene), np.arange(len(best)), np.zeros(len(best))
    for b, c in np.ndindex(best.shape):
        taker = NONE if best[b, c] == NONE else boxes[best[b, c]]["owner"]
        if taker != NONE and part[taker] != part[b]:
            joined = part[taker]
            for other in range(len(best)):
                part[other] = part[b] if part[other] == joined else part[other]
    for b in range(len(best)):
        differs = False
        for c in range(best.shape[1]):
            differs |= now[b, c] != best[b, c]
        if differs:
            lead[part[b]] += _fit(b, now[b], boxes, scene) - _fit(b, best[b], boxes, scene)
    for b, c in np.ndindex(best.shape):
        if lead[part[b]] > 0:
            best[b, c] = now[b, c]


@helper
def _exchange(given: np.ndarray, boxes: np.ndarray, scene: Scene) -> None:
    """Neighbours exchange all their boxes if that fits better. The margin is their continuity."""
    for a in range(len(given)):
        for b in range(a):
            one, other = scene.bodies[a], scene.bodies[b]
            near = 0.5 + 2 * np.sqrt(scatter(one["prior"]) + scatter(other["prior"]))
            if not distance(one["prior"], other["prior"]) < near:
                continue
            lead = _fit(a, given[a], boxes, scene) + _fit(b, given[b], boxes, scene)
            lead -= _fit(a, given[b], boxes, scene) + _fit(b, given[a], boxes, scene)
            for c in range(given.shape[1] * (lead < 0)):
                given[a, c], given[b, c] = given[b, c], given[a, c]
            if other["support"] > 0 or lead < 0:
                one["continuity"] = min(one["continuity"], abs(lead))
            if one["support"] > 0 or lead < 0:
                other["continuity"] = min(other["continuity"], abs(lead))


@helper
def agrees_with_method(boxes: np.ndarray, scene: Scene) -> bool:
    """Whether bodies and the method's groups are the same. It marks the groups that are split."""
    agrees = True
    for box in boxes:
        box["disputed"] = False
    for box in boxes:
        leader = boxes[box["group"]]
        if box["owner"] != leader["owner"]:
            leader["disputed"] |= box["owner"] != NONE and leader["owner"] != NONE
            agrees = False
        for view in scene.views[box["owner"]][: scene.views.shape[1] * (box["owner"] != NONE)]:
            agrees &= view["box"] == NONE or boxes[view["box"]]["group"] == box["group"]
    return agrees


@helper
def _update_visibilities(examined: np.ndarray, scene: Scene) -> None:
    bodies = scene.bodies[: scene.counts[ALIVE]]
    for b in range(len(bodies)):
        update_visibility(b, bodies, examined, scene)


@helper
def _converge(boxes: np.ndarray, turn: int, scene: Scene) -> None:
    for _ in range(_SWEEPS):
        if not _sweep(boxes, turn, 0.0, scene):
            return


@helper
def match(boxes: np.ndarray, examined: np.ndarray, scene: Scene) -> None:
    """Give the predicted bodies their boxes."""
    _update_visibilities(examined, scene)
    _adopt(_matches(scene), boxes, scene)
    _sweep(boxes, 0, _CLEAR, scene)
    _converge(boxes, 0, scene)
    best = _matches(scene)
    if not agrees_with_method(boxes, scene):
        _update_visibilities(examined, scene)
        _adopt(_by_groups(boxes, scene), boxes, scene)
        _converge(boxes, 1, scene)
        _fuse(best, boxes, scene)
    _exchange(best, boxes, scene)
    if _adopt(best, boxes, scene):
        _sweep(boxes, 0, 0.0, scene)
