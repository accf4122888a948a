"""Bodies come and go: what a box is worth by itself, new bodies, and two that are one."""

import numpy as np

from sgccca.tracking import motion
from sgccca.tracking.bodies.matching import claim, reach, release, same_group, update_visibility
from sgccca.tracking.bodies.records import ALIVE, BORN, Scene, copy, distance, presence, scatter
from sgccca.tracking.bodies.sensor import (
    ANYWHERE,
    BLOCKED,
    OVERLAPS,
    SCORES,
    average,
    birth_prior,
    chance_of_box,
    explain,
    likelihood_ratio,
    reset_view,
    warp_terms,
    within_reach,
)
from sgccca.utils.arrays import NONE
from sgccca.utils.jit import helper

_DENSITY = 0.3  # people a square metre, where there are people
_ODD_BOX = 0.1  # the density of a box that looks like nobody; a person's is about 5
_ODDS = -2.5, 6.0  # the most that a score can say against and for a box
_BIRTH, _DEATH = -3.0, -4.0  # existence beside that of any arrival, to be started and to be dropped
_COAST = 2.0  # seconds for which a body lasts without a box
_EXCLUSION = 12.0  # log-odds against standing inside somebody
_METHOD = 1.0  # log-odds for a box that the method has grouped with a new body's first
_WALLED = 0.05  # the probability that one wall hides a newcomer from all the other cameras
_FARTHEST = 25.0  # metres from a camera up to which its warp grows
_PATIENCE = 1.0  # seconds for which someone may look like a part of another


@helper
def _overlap(n: int, boxes: np.ndarray) -> float:
    """Box n's largest IoU with one of its picture that scores no less."""
    box, own, largest = boxes[n], boxes[n]["corners"], 0.0
    for step in (-1, 1):
        m = n + step
        while 0 <= m < len(boxes) and boxes[m]["camera"] == box["camera"]:
            other = boxes[m]["corners"]
            wide = min(own[2], other[2]) - max(own[0], other[0])
            tall = min(own[3], other[3]) - max(own[1], other[1])
            if wide > 0 and tall > 0 and not boxes[m]["score"] < box["score"]:
                both = (own[2] - own[0]) * (own[3] - own[1])
                both += (other[2] - other[0]) * (other[3] - other[1])
                largest = max(largest, wide * tall / (both - wide * tall))
            m += step
    return largest


@helper
def score_boxes(boxes: np.ndarray, scene: Scene) -> None:
    """Each box by itself. A false one looks like a person anywhere, or like nobody."""
    sensor, body, view = scene.sensor, scene.bodies[-1]["estimate"], scene.views[-1, 0]
    terms = np.empty(sensor.warp.shape[1])
    reset_view(view)
    for box in boxes:
        if sensor.best_score[box["camera"]] < box["score"]:
            sensor.best_score[box["camera"]] = box["score"]
    for n in range(len(boxes)):
        box, c, corners = boxes[n], boxes[n]["camera"], boxes[n]["corners"]
        relative, overlap = box["score"] / sensor.best_score[c], _overlap(n, boxes)
        box["score_step"] = (
            int(max(relative, 0.0) * SCORES) if -np.inf < relative < 1 else SCORES - 1
        )
        box["overlap_step"] = (overlap > OVERLAPS[0]) + (overlap > OVERLAPS[1])
        box["pixel"] = 0.85 / max(corners[2] - corners[0], corners[3] - corners[1], 1.0)

        centre = scene.cameras.centre[c]
        birth_prior(body, centre[0], centre[1], sensor.shape)
        density = np.exp(explain(body, box, view, sensor.edges, view["site"]))
        density *= 2 * np.pi * ANYWHERE**2  # for one person a square metre
        genuine = average(sensor.genuine[c, box["overlap_step"], box["score_step"]])
        odds = min(max(np.log(genuine / (1 - genuine)), _ODDS[0]), _ODDS[1])
        box["clutter"] = np.log(_DENSITY * (density + _ODD_BOX)) - odds
        box["odds"] = odds + np.log(density / (density + _ODD_BOX) + 1e-30)
        box["owner"], box["sighting"], box["margin"], box["rival"] = NONE, NONE, np.inf, -np.inf

        x, y = body["mean"][0] - centre[0], body["mean"][1] - centre[1]
        box["alone"][0], box["alone"][1] = body["mean"][0], body["mean"][1]
        scale = _FARTHEST / max(np.sqrt(x * x + y * y), _FARTHEST)
        box["place"][0], box["place"][1] = scale * x, scale * y
        for k in range(4):
            warp_terms(box, k, terms)
            for i in range(len(terms)):
                box["offset"][k] -= terms[i] * sensor.warp[c, i]


@helper
def crowding(b: int, bodies: np.ndarray, space: float) -> float:
    """The log-odds against body b for standing inside a better-founded one."""
    worst = 0.0
    for other in bodies:
        if other["support"] > bodies[b]["support"]:
            apart = distance(bodies[b]["estimate"], other["estimate"]) / space
            if apart < 2:
                worst = max(worst, presence(other) * np.exp(-(apart**4)))
    return _EXCLUSION * worst


@helper
def _propose(seed: int, boxes: np.ndarray, examined: np.ndarray, scene: Scene) -> float:
    """Grow the next body from a free box; returns the log-likelihood ratio of all that it sees.

    It takes the free box that fits best, again and again. The method's group has a head start.
    """
    b, sensor, trial = scene.counts[ALIVE], scene.sensor, scene.bodies[-1]["estimate"]
    body, views, centre = scene.bodies[b], scene.views[b], boxes[seed]["alone"]
    birth_prior(body["prior"], centre[0], centre[1], sensor.shape)
    copy(body["prior"], body["estimate"])
    for view in views:
        reset_view(view)
    best, gain, total = seed, boxes[seed]["odds"], 0.0
    while best != NONE:
        view = views[boxes[best]["camera"]]
        explain(body["estimate"], boxes[best], view, sensor.edges, view["site"])
        view["box"], view["margin"], total, best, gain = best, gain, total + gain, NONE, 0.0
        within = reach(body["estimate"])
        for n in range(len(boxes)):
            box, view = boxes[n], views[boxes[n]["camera"]]
            free = box["owner"] == NONE and view["box"] == NONE
            if free and within_reach(body["estimate"], within, box):
                copy(body["estimate"], trial)
                ratio = likelihood_ratio(trial, box, view, sensor, view["site"])
                ratio += _METHOD if box["group"] == boxes[seed]["group"] else -_METHOD
                if ratio > gain:
                    best, gain = n, ratio
    body["support"], with_it = -np.inf, scene.bodies[: b + 1]
    update_visibility(b, with_it, examined, scene)
    missed = 1.0
    for view in views:
        if view["box"] == NONE:
            missed *= 1 - chance_of_box(view)
        else:
            total += np.log(max(chance_of_box(view), 0.3))
    total += np.log(_WALLED + (1 - _WALLED) * missed)
    return total - crowding(b, with_it, scene.settings.personal_space)


@helper
def spawn(
    boxes: np.ndarray, examined: np.ndarray, arrival: float, gaits: np.ndarray, scene: Scene
) -> None:
    """Boxes that nobody explains propose new bodies, the best first."""
    ratios = np.full(len(boxes), -np.inf)
    for n in range(len(boxes)):
        if boxes[n]["owner"] == NONE and boxes[n]["odds"] > _BIRTH:
            ratios[n] = _propose(n, boxes, examined, scene)
    while True:
        seed, b = int(np.argmax(ratios)), scene.counts[ALIVE]
        if not ratios[seed] > _BIRTH:
            return
        promised, ratios[seed] = ratios[seed], _propose(seed, boxes, examined, scene)
        if ratios[seed] < promised:  # it has lost boxes, or room, to a better one
            continue
        body, place = scene.bodies[b], scene.bodies[b]["estimate"]["mean"]
        body["number"], body["existence"], body["evidence"] = (
            scene.counts[BORN],
            arrival,
            ratios[seed],
        )
        body["seen"], body["continuity"], body["posture"], body["distinct"] = -np.inf, 0.0, 0.0, 0.0
        body["support"], body["judged"], body["strides"] = 0.0, 0.0, 0
        for i in range(2):
            body["anchor"][i], body["shape"][i] = place[i], body["prior"]["mean"][i + 2]
            body["shape_variance"][i] = body["prior"]["covariance"][i + 2, i + 2]
        motion.start(body["motion"], place[0], place[1], gaits)
        for other in scene.bodies[:b]:  # the newcomer may be who a neighbour was
            if presence(body) > 0.1 and distance(other["estimate"], body["estimate"]) < 1:
                other["continuity"] = min(other["continuity"], 2.0)
        for view in scene.views[b]:
            if view["box"] != NONE:
                box = boxes[view["box"]]
                box["owner"], box["margin"], ratios[view["box"]] = b, view["margin"], -np.inf
        scene.counts[ALIVE], scene.counts[BORN] = b + 1, scene.counts[BORN] + 1


@helper
def _is_part_of(b: int, a: int, boxes: np.ndarray, arrival: float, scene: Scene) -> bool:
    """Whether body a explains the boxes of body b better than a newcomer would."""
    bodies, views, sensor = scene.bodies, scene.views, scene.sensor
    joined, newcomer, fresh = bodies[-1]["estimate"], bodies[-1]["prior"], views[-1, 0]
    place = bodies[b]["estimate"]["mean"]
    copy(bodies[a]["estimate"], joined)
    birth_prior(newcomer, place[0], place[1], sensor.shape)
    lead, taken = -arrival - np.log(_DENSITY * 2 * np.pi * ANYWHERE**2), False
    for c in range(views.shape[1]):
        n = views[b, c]["box"]
        if n != NONE and views[a, c]["box"] != NONE:
            return False
        lead -= np.log(1 - (1 - BLOCKED) * views[b if n == NONE else a, c]["detection"])
        if n != NONE:
            lead += likelihood_ratio(joined, boxes[n], views[a, c], sensor, fresh["site"])
            lead -= likelihood_ratio(newcomer, boxes[n], fresh, sensor, fresh["site"])
            lead, taken = lead + 2 * _METHOD * same_group(boxes[n], views[a], boxes), True
    alive = bodies[: scene.counts[ALIVE]]
    return taken and lead + crowding(b, alive, scene.settings.personal_space) > 0


@helper
def merge(boxes: np.ndarray, seconds: float, arrival: float, scene: Scene) -> None:
    """A body that no camera tells from a better-founded one hands over its boxes, and ends."""
    bodies, views = scene.bodies[: scene.counts[ALIVE]], scene.views
    for b in range(len(bodies)):
        part = bodies[b]
        part["distinct"] = min(part["distinct"] + 0.5 * seconds, _PATIENCE)
        for a in range(len(bodies)):
            whole = bodies[a]
            if whole["support"] <= part["support"]:
                continue
            near = 1 + 3 * np.sqrt(scatter(whole["estimate"]) + scatter(part["estimate"]))
            if not distance(whole["estimate"], part["estimate"]) < near or presence(whole) < 0.5:
                continue
            if not _is_part_of(b, a, boxes, arrival, scene):
                continue
            part["distinct"] -= 1.5 * seconds
            if part["distinct"] <= 0 or part["support"] <= 0:
                for c in range(views.shape[1]):
                    n, views[b, c]["box"] = views[b, c]["box"], NONE
                    if n != NONE:
                        release(whole, views[a, c], boxes)
                        claim(a, whole, views[a, c], n, boxes, scene.sensor)
                part["evidence"] = -np.inf
                break


@helper
def prune(now: float, arrival: float, scene: Scene) -> None:
    bodies, views, kept = scene.bodies, scene.views, 0
    for b in range(scene.counts[ALIVE]):
        if bodies[b]["existence"] > arrival + _DEATH and now - bodies[b]["seen"] <= _COAST:
            if kept < b:
                bodies[kept] = bodies[b]
                for c in range(views.shape[1]):
                    views[kept, c] = views[b, c]
            kept += 1
    scene.counts[ALIVE] = kept
