"""One instant after another: predict, match, merge, spawn and update. Each body is a Bernoulli
filter (Ristic et al. 2013), which knows both where it is and whether it is there at all.
"""

import numpy as np

from sgccca.geometry import body as body_model
from sgccca.ops import compiled_assignment
from sgccca.tracking import motion
from sgccca.tracking.bodies.births import crowding, merge, prune, score_boxes, spawn
from sgccca.tracking.bodies.matching import agrees_with_method, match
from sgccca.tracking.bodies.records import (
    ALIVE,
    TRACKLETS,
    Scene,
    copy,
    scatter,
    sigmoid,
)
from sgccca.tracking.bodies.sensor import (
    BLOCKED,
    add,
    chance_of_box,
    excess,
    learn_edges,
    measure,
    usual_gaits,
)
from sgccca.utils.arrays import NONE
from sgccca.utils.jit import helper, kernel

SURE = 40.0  # the continuity below which a tracklet is cut; margins overstate, as errors last
GAP = 0.6  # seconds without a box after which a body may have found somebody else

_LASTING = 0.2  # seconds for which a box's error lasts, so that quicker frames tell no more
_STAY = 30.0  # seconds, on average
_UNBLOCKED = 2.0  # seconds after which a hidden view may be free again
_JITTER = 0.02, 0.03  # metres by which height and radius change from one instant to the next
_DRIFT = 0.04, 0.03  # and for good, in a second
_WIDER = 1.5  # the Gaussian that stands in for the gaits has so much more variance
_CONFUSION = 0.2  # metres by which a wrong box moves a body
_TRUST, _TRUST_RATE = 16.0, 8.0  # the most log-odds for a box's course, and their change a second

# The log-odds that a body is a person. A false box lasts, so they are renewed only by moving.
_STRIDE = 0.5  # metres
_MOVING, _STILL = 3.5, -1.0  # for a stride, and for each place
_AGREEMENT = 2.5  # for each further camera that sees it
_SCORE = 2.0  # the most for, or against, a box
_CERTAIN = 4.0  # from which the sensor learns of it


@helper
def _predict(b: int, seconds: float, gaits: np.ndarray, scene: Scene) -> None:
    body, prior = scene.bodies[b], scene.bodies[b]["prior"]
    mean, covariance = prior["mean"], prior["covariance"]
    motion.predict(body["motion"], seconds, gaits)
    motion.moments(body["motion"], body["motion"]["gait"], mean, covariance)
    body["shape_variance"][0] += seconds * body["posture"] ** 2  # as when someone sits down
    for i in range(2):
        for j in range(4):
            covariance[i, j] *= _WIDER * (j < 2)
            covariance[i + 2, j] = 0.0
        body["shape_variance"][i] += seconds * _DRIFT[i] ** 2
        covariance[i, i] += scene.settings.sway**2
        covariance[i + 2, i + 2] = body["shape_variance"][i] + _JITTER[i] ** 2
        mean[i + 2] = body["shape"][i]
    copy(prior, body["estimate"])
    there = sigmoid(body["existence"]) * np.exp(-seconds / _STAY)
    body["existence"], body["evidence"] = np.log(there / (1 - there)), 0.0
    for view in scene.views[b]:
        view["box"], view["evidence"], view["margin"] = NONE, 0.0, np.inf
        view["blocked"] = BLOCKED + (view["blocked"] - BLOCKED) * np.exp(-seconds / _UNBLOCKED)


@helper
def _fill(body: np.ndarray, box: np.void) -> float:
    """About the IoU of a box with that of a whole body [4], as far as the picture shows it."""
    fill = 1.0
    for k, size in ((0, 2 * body[3]), (1, body[2])):
        lacking = surplus = 0.0
        for edge in (k, k + 2):
            error = 0.0 if box["cut"][edge] else excess(body, box, edge)
            lacking, surplus = lacking + max(error, 0.0), surplus + max(-error, 0.0)
        fill *= max(size - lacking, 0.0) / (size + surplus)
    return fill


@helper
def _update_views(b: int, boxes: np.ndarray, seconds: float, seen: int, scene: Scene) -> None:
    """What body b teaches of each camera, and what each of its views remembers."""
    body, sensor = scene.bodies[b], scene.sensor
    weight = (
        sigmoid(body["existence"]) * (body["support"] > _CERTAIN) * min(seconds / _LASTING, 1.0)
    )
    for c in range(scene.views.shape[1]):
        view = scene.views[b, c]
        found = view["box"] != NONE
        if view["detection"] > 0 and seen > found:  # other cameras vouch for it
            add(sensor.detected[c, view["sight"], view["cover"]], found, weight)
        view["blocked"] *= (not found) / (1 - chance_of_box(view))
        if not found:
            continue
        box = boxes[view["box"]]
        learn_edges(body["estimate"], box, view, sensor, weight * (seen > 1))
        if box["local_id"] >= 0 and view["local_id"] >= 0:
            add(sensor.same_id[c], box["local_id"] == view["local_id"], weight)
        # Trust in a course is lost where boxes overlap, and while the method contradicts it.
        trust = view["trust"] + _TRUST_RATE * seconds * (1 - 2 * boxes[box["group"]]["disputed"])
        trust = min(trust, view["margin"] + 4, _TRUST * (1 - seconds / _LASTING))
        view["trust"], view["seen"], view["local_id"] = (
            max(trust, 0.0),
            box["time"],
            box["local_id"],
        )
        box["covered"], box["fill"] = view["covered"], _fill(body["estimate"]["mean"], box)


@helper
def _update_motion(b: int, seconds: float, sighting: np.void, scene: Scene) -> None:
    body, z, blur = scene.bodies[b], sighting["measurement"], scene.settings.sway**2
    measure(body["prior"], body["estimate"], z)
    sighting["complete"] = 1.0
    for view in scene.views[b]:
        if view["box"] == NONE:
            sighting["complete"] *= sigmoid(view["margin"] / 2)
        else:
            blur += _CONFUSION**2 * sigmoid(-view["margin"] / 3) / sighting["views"]
    z[2], z[4] = z[2] + blur, z[4] + blur
    for i in range(2, 5):
        z[i] *= max(_LASTING / seconds, 1.0)
    motion.correct(body["motion"], z)
    for i in range(2):
        sighting["position"][i] = body["estimate"]["mean"][i]


@helper
def _update_shape(b: int, boxes: np.ndarray, seconds: float, seen: int, scene: Scene) -> None:
    body, estimate, prior = scene.bodies[b], scene.bodies[b]["estimate"], scene.bodies[b]["prior"]
    body["posture"] = 0.0
    for view in scene.views[b]:
        for k in range(4 * (view["box"] != NONE)):
            box = boxes[view["box"]]
            if box["part"][k] == body_model.HEAD and not box["cut"][k]:
                body["posture"] += excess(estimate["mean"], box, k) / seen
    weight = (seen > 1) * min(seconds / _LASTING, 1.0)  # one camera confuses size with distance
    for i in range(2):
        before, after = prior["covariance"][i + 2, i + 2], estimate["covariance"][i + 2, i + 2]
        noise = 1 / max(1 / after - 1 / before, 1e-9)
        innovation = (estimate["mean"][i + 2] - body["shape"][i]) * (before + noise) / before
        variance = weight * body["shape_variance"][i]
        gain = variance / (variance + noise + _JITTER[i] ** 2)
        body["shape"][i] += gain * innovation
        body["shape_variance"][i] *= 1 - gain


@helper
def _miss_probability(views: np.ndarray, now: float) -> float:
    """The probability that the cameras which have lately had no box of a person would have none."""
    chance = 1.0
    for view in views:
        chance *= 1 - view["expected"] * (now - view["seen"] > GAP)
    return BLOCKED + (1 - BLOCKED) * chance


@helper
def _track_score(b: int, boxes: np.ndarray, seconds: float, crowded: float, scene: Scene) -> float:
    """What this instant adds to the log-odds that body b is a person."""
    body, place = scene.bodies[b], scene.bodies[b]["estimate"]["mean"]
    # The wall that hid it at its last place is likely to hide it here too.
    news = 0.3 + 0.7 / (1 + body["strides"])
    odds = news * np.log(_miss_probability(scene.views[b], boxes[0]["time"]))
    odds += _STILL - _AGREEMENT - crowded
    for view in scene.views[b]:
        if view["box"] != NONE:
            odds += _AGREEMENT + min(max(boxes[view["box"]]["odds"], -_SCORE), _SCORE)
    moved = np.sqrt((place[0] - body["anchor"][0]) ** 2 + (place[1] - body["anchor"][1]) ** 2)
    strode = moved > _STRIDE + 2 * np.sqrt(scatter(body["estimate"]))
    if strode:
        body["anchor"][0], body["anchor"][1] = place[0], place[1]
        body["judged"], body["strides"] = 0.0, body["strides"] + 1
    weight = 0.5 if body["seen"] == -np.inf else 2 * seconds * np.exp(-body["judged"])
    body["judged"] += weight
    gained = _MOVING * strode + weight * odds
    return min(gained, gained * sigmoid(body["existence"]))


@helper
def _update(b: int, boxes: np.ndarray, step: float, sighting: np.void, scene: Scene) -> bool:
    """Carry this instant's boxes into body b; returns whether it has any, and so a `sighting`."""
    body, now, seen = scene.bodies[b], boxes[0]["time"], 0
    for view in scene.views[b]:
        seen += view["box"] != NONE
    crowded = crowding(b, scene.bodies[: scene.counts[ALIVE]], scene.settings.personal_space)
    body["existence"] = min(body["existence"] + body["evidence"] - crowded, 30.0)
    body["evidence"], unseen_for = 0.0, now - body["seen"]
    # Its cameras may be slower than the rig.
    seconds = min(step if unseen_for == np.inf else min(unseen_for, max(step, 0.5)), 1.0)
    _update_views(b, boxes, seconds, seen, scene)
    if seen == 0:
        return False

    sighting["body"], sighting["time"], sighting["seconds"] = body["number"], now, seconds
    sighting["views"], sighting["existence"], sighting["person"] = seen, body["existence"], NONE
    _update_motion(b, seconds, sighting, scene)
    _update_shape(b, boxes, seconds, seen, scene)
    sighting["height"] = body["estimate"]["mean"][2] - body["posture"]
    sighting["support"] = _track_score(b, boxes, seconds, crowded, scene)
    sighting["total_support"] = body["support"] = body["support"] + sighting["support"]
    weight = sigmoid(body["existence"]) * (body["support"] > _CERTAIN) * seconds
    for g in range(motion.GAITS):
        add(scene.sensor.gaits[g], body["motion"]["gait"][g], weight)
    for i in range(2):
        add(scene.sensor.shape[i], body["shape"][i], weight * (seen > 1))

    if unseen_for > max(GAP, 1.5 * step):
        body["continuity"] = min(body["continuity"], 2.0)
    if body["continuity"] < SURE or np.floor(now) != np.floor(body["seen"]):
        body["tracklet"] = scene.counts[TRACKLETS]
        scene.counts[TRACKLETS] += 1
    sighting["tracklet"], sighting["continuity"] = body["tracklet"], body["continuity"]
    body["seen"], body["continuity"] = now, np.inf
    return True


@helper
def _learn_scores(boxes: np.ndarray, sightings: np.ndarray, weight: float, scene: Scene) -> None:
    """A box is genuine if another camera confirms it or it travels, and false if nobody makes it.

    One that a single camera sees counts as false only as far as working cameras contradict it.
    Otherwise doubt of a camera's boxes would feed on itself.
    """
    for box in boxes:
        sums = scene.sensor.genuine[box["camera"], box["overlap_step"], box["score_step"]]
        if box["owner"] == NONE:
            add(sums, 0.0, weight)
            continue
        body = scene.bodies[box["owner"]]
        there = sigmoid(body["existence"])
        if sightings[box["sighting"]]["views"] > 1:
            add(sums, there, weight)
        elif body["strides"] > 1 and there > 0.5:
            add(sums, 1.0, 0.3 * weight)
        else:
            overlooked = 1.0
            for view in scene.views[box["owner"]]:
                overlooked *= 1 - view["detection"] * (view["box"] == NONE)
            add(sums, 0.0, weight * (1 - overlooked) * max(1 - there, 0.3))


def follow(
    boxes: np.ndarray,
    bounds: np.ndarray,
    steps: np.ndarray,
    examined: np.ndarray,
    sightings: np.ndarray,
    written: int,
    scene: Scene,
) -> tuple[int, int]:
    """Filter B instants, or as many as the scene has room for.

    Args:
        boxes: `BOX` records by instant and camera. They get their `sighting`.
        bounds: [B + 1] where the instants begin and end among them.
        steps: [B] seconds since the instant before.
        examined: [B, C] as in `Instants`.
        sightings: Room for the `SIGHTING` records.
        written: How many of those there are already.
        scene: It is carried forward.

    Returns:
        The number of instants done, and of the sightings so far.
    """
    for instant in range(len(steps)):
        own, seconds = boxes[bounds[instant] : bounds[instant + 1]], steps[instant]
        if scene.counts[ALIVE] + len(own) >= len(scene.bodies):
            return instant, written
        if len(own) == 0:
            continue
        gaits, arrival = (
            usual_gaits(scene.sensor),
            np.log(scene.settings.arrivals * min(seconds, 1.0)),
        )
        prune(own[0]["time"], arrival, scene)
        score_boxes(own, scene)
        for b in range(scene.counts[ALIVE]):
            _predict(b, seconds, gaits, scene)
        match(own, examined[instant], scene)
        merge(own, seconds, arrival, scene)
        spawn(own, examined[instant], arrival, gaits, scene)
        agrees_with_method(own, scene)
        for b in range(scene.counts[ALIVE]):
            if _update(b, own, seconds, sightings[written], scene):
                for view in scene.views[b]:
                    if view["box"] != NONE:
                        own[view["box"]]["sighting"] = written
                written += 1
        _learn_scores(own, sightings, min(seconds / _LASTING, 1.0), scene)
    return len(steps), written


follow = kernel(follow, uses=(body_model, compiled_assignment, motion), name="the tracker")
