"""The boxes and appearance features that an imperfect detector gives."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from sgccca.core.recording import FALSE_DETECTION
from sgccca.geometry.boxes import area, intersection
from sgccca.simulate.cameras import Cameras
from sgccca.simulate.conditions import Conditions
from sgccca.simulate.mistakes import (
    Boxes,
    best_boxes,
    clutter,
    cropped,
    fragments,
    labelled,
    rescored,
    truncated,
    with_mistakes,
)
from sgccca.simulate.perturb import TrackNoise
from sgccca.simulate.silhouettes import Bodies, visibility
from sgccca.simulate.walking import People
from sgccca.utils.arrays import ranges

_SMALLEST = 0.03  # of the picture's height: smaller people go undetected
_RANGE = 2.5  # covered radii from a camera's target, beyond which walls and trees hide people


def detect(
    rng: Generator, people: People, cameras: Cameras, index: int, conditions: Conditions
) -> tuple[Boxes, Bodies]:
    """The boxes of camera `index`, and the people who are really before it."""
    size = cameras.size[index]
    limits = np.tile(size, 2)
    near = np.linalg.norm(people.position - cameras.target[index], axis=1)
    person = np.flatnonzero(near < _RANGE * cameras.radius + 2)
    false_source = person[rng.random(len(person)) < conditions.false]
    is_true = np.arange(len(person) + len(false_source)) < len(person)
    person = np.concatenate([person, false_source])
    identity = np.where(is_true, people.identity[person], FALSE_DETECTION)
    noise = TrackNoise(
        rng, people.frame[person], identity, conditions.lasting, conditions.correlation
    )

    # A false box is a second one on somebody, or shows a person-like thing elsewhere.
    stray = rng.choice([0.25, 0.6 * cameras.radius], (len(person), 1), p=[0.3, 0.7])
    position = (
        people.position[person] + rng.normal(size=(len(person), 2)) * stray * ~is_true[:, None]
    )
    slip = conditions.drift * noise.normal(2)
    position += slip * rng.lognormal(-0.2, 0.8, (len(person), 1))
    hidden = noise.uniform() < np.where(is_true, conditions.hidden_feet, 0.3)
    lowest = hidden * rng.normal(rng.uniform(0.3, 0.55), 0.14, len(person)).clip(0.05, 0.75)
    box, depth = _project(rng, people, person, position, lowest, cameras, index)

    inside = area(box.clip(0, limits)) / area(box)
    seen = (depth > 0.5) & (box[:, 3] - box[:, 1] > _SMALLEST * size[1])
    seen &= inside > rng.uniform(0.1, 0.45)
    person, is_true, box, depth = person[seen], is_true[seen], box[seen], depth[seen]
    noise = noise.take(seen)

    mistakes = conditions.scores or conditions.doubled or conditions.parts or conditions.merged
    covered, front = np.zeros(len(box)), np.arange(len(box))
    if conditions.occlusion or mistakes or conditions.cropped or conditions.fragments:
        covered, front = _occlusion(noise.frame, box, np.where(is_true, depth, np.inf))
    by_depth = np.flatnonzero(is_true)[np.lexsort([depth[is_true], noise.frame[is_true]])]
    bodies = Bodies(noise.frame[by_depth], noise.track[by_depth], box[by_depth])
    shrinking = np.zeros_like(box)
    if conditions.silhouettes:
        covered[by_depth], shown = visibility(bodies)
        shrinking[by_depth] = shown - bodies.box
    lost = np.maximum(conditions.missed, conditions.occlusion * ((covered - 0.45) / 0.4).clip(0, 1))
    exact = box.clip(0, limits)
    box = _jittered(
        noise, exact if conditions.border == "loose" else box, conditions.noise, cameras.roll[index]
    )
    found = noise.uniform() >= lost
    person = np.where(is_true, person, FALSE_DETECTION)
    whole = every = Boxes(noise.frame, person, noise.track, box, score=np.ones(len(box)))

    def own_stream() -> TrackNoise:
        return replace(noise, rng=rng.spawn(1)[0])

    if conditions.silhouettes:
        every = truncated(whole, shrinking, own_stream(), conditions.cropped)
    elif conditions.cropped:
        every = cropped(whole, covered, front, own_stream(), conditions.cropped)
    boxes = every.take(found)
    if mistakes:
        boxes = with_mistakes(every, found, covered, front, own_stream(), conditions)
    if conditions.fragments:
        unseen, rate = np.maximum(covered, 1 - inside[seen]), conditions.fragments / 2
        partial = [fragments(whole, unseen, own_stream(), rate) for _ in range(2)]  # up to two each
        boxes = Boxes.concatenate([boxes, *partial])
    if conditions.clutter and len(box):
        things = clutter(rng.spawn(1)[0], every, conditions)
        appearance = people.identity.max() + 1 + things.appearance * conditions.cameras + index
        boxes = Boxes.concatenate([boxes, things._replace(appearance=appearance)])
    visible = boxes.box.clip(0, limits)
    boxes = boxes._replace(box=visible) if conditions.border == "cut" else boxes
    boxes = boxes.take((visible[:, 2:] - visible[:, :2] >= 2).all(1))
    if conditions.best_box:
        if conditions.label_noise:  # from a stream apart, so that only the identities change
            apart = replace(noise, rng=np.random.default_rng([index, len(exact)]))
            exact = labelled(exact, apart, conditions.label_noise).clip(0, limits)
        marked = whole._replace(box=exact).take(is_true)
        boxes = best_boxes(boxes, marked, limits, strict=conditions.label_noise > 0)
    return rescored(rng, boxes, conditions), bodies


def draw_features(
    rng: Generator, identity: np.ndarray, camera: np.ndarray, quality: float, length: int
) -> np.ndarray:
    """[rows, length] unit features: the person's own, the camera's tint, noise and an offset."""
    appearance = rng.normal(size=(identity.max(initial=0) + 1, length))[identity]
    false = identity == FALSE_DETECTION
    appearance[false] = rng.normal(size=(false.sum(), length))
    tint = rng.normal(size=(camera.max(initial=0) + 1, length))[camera]
    noise = 0.5 * tint + rng.normal(size=appearance.shape) * rng.uniform(
        0.5, 1.3, (len(appearance), 1)
    )
    features = quality * appearance + (1 - quality) * noise + 0.5 * rng.normal(size=length)
    return (features / np.linalg.norm(features, axis=1, keepdims=True)).astype(np.float32)


def _project(
    rng: Generator,
    people: People,
    person: np.ndarray,
    position: np.ndarray,
    lowest: np.ndarray,
    cameras: Cameras,
    index: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The box around three level discs (feet, shoulders, crown), and the nearest one's depth."""
    rows = len(person)
    level = np.stack([lowest, np.full(rows, 0.8), np.ones(rows)])  # [3, rows] of the height
    radius = people.half_width[person] * np.array([[0.5], [1.0], [0.2]]) * rng.uniform(0.92, 1.08)
    radius[:2] *= np.exp(rng.normal(0, 0.12, (2, rows)))  # strides, arms and turning
    flat = position + level[..., None] ** 2 * people.lean[person]
    offset = np.dstack([flat, level * people.height[person]]) - cameras.centre[index]
    local = offset @ cameras.rotation[index].T
    depth = local[..., 2:].clip(0.1)
    point = local[..., :2] / depth

    steepness = np.abs(offset[..., 2]) / np.linalg.norm(offset, axis=-1)
    extent = np.dstack([radius, radius * steepness]) / depth
    if cameras.overhead[index] or cameras.roll[index]:  # the disc's own ellipse, at any angle
        level_axes = cameras.rotation[index][:, :2]
        stretch = np.linalg.norm(level_axes[:2] - point[..., None] * level_axes[2], axis=-1)
        extent = radius[..., None] * stretch / depth
    corners = np.stack([(point - extent).min(0), (point + extent).max(0)], 1)  # [rows, 2, 2]
    corners /= np.sqrt(1 + 2 * cameras.barrel[index] * (corners**2).mean(1).sum(1))[:, None, None]
    intrinsics = cameras.intrinsics[index]
    pixels = corners * intrinsics.diagonal()[:2] + intrinsics[:2, 2]
    return pixels.reshape(-1, 4), local[..., 2].min(0)


def _occlusion(
    frame: np.ndarray, box: np.ndarray, depth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The largest share of each box that one nearer box of its frame covers, and that box."""
    order = np.lexsort([depth, frame])
    nearest = np.searchsorted(frame[order], frame[order])
    in_front = np.arange(len(order)) - nearest
    back, front = (order[rows] for rows in ranges(nearest, in_front))
    common = intersection(box[back], box[front])
    covered, occluder = np.zeros(len(box)), np.arange(len(box))
    np.maximum.at(covered, back, common)
    most = common == covered[back]
    occluder[back[most]] = front[most]
    return covered / area(box), occluder


def _jittered(noise: TrackNoise, box: np.ndarray, std: float, roll: float) -> np.ndarray:
    """Noise on each edge and on the whole box, a few outliers, and the camera's own bias."""
    rng = noise.rng
    edges = noise.normal(4) * np.tile([rng.uniform(0.5, 1), 1], 2)
    shift = np.tile(noise.normal(2), 2) * rng.uniform(0, 0.8)
    outlier = np.where(noise.uniform()[:, None] < 0.06, 2.5, 1)
    error = (edges + shift) * outlier + rng.normal(0, 0.4, 4)
    size = box[:, 2:] - box[:, :2]
    noisy = box + 0.8 * std * error * (size.max(1, keepdims=True) if roll else size[:, 1:])
    noisy[:, 2:] = np.maximum(noisy[:, 2:], noisy[:, :2] + 0.3 * size)
    return noisy
