"""RayLink for one live instant, where torch spends its time on starting a thousand operations.

Numba compiles every `@formula` of the batched modules for single numbers. What is written here
is the loops that take the place of their gathers and sums; a test holds both to the same answers.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import expit
from torch import nn

from sgccca.core.batch import Association, Batch
from sgccca.geometry import person
from sgccca.methods.raylink import confidence, context, messages, network, pairs, positions, rays
from sgccca.methods.raylink.model import PRUNED, RayLink
from sgccca.methods.raylink.tensors import FORMULAS, Function
from sgccca.ops import compiled_linkage
from sgccca.utils.jit import helper, kernel
from sgccca.utils.precision import full_precision

ON_NUMBERS: dict[Function, Function] = {
    torch.addcmul: lambda x, a, b, value=1.0: x + value * a * b,
    torch.clamp: lambda x, low, high: min(max(x, low), high),
    torch.clamp_max: lambda x, high: min(x, high),
    torch.clamp_min: lambda x, low: max(x, low),
    torch.expm1: lambda x: math.expm1(x),
    torch.hypot: lambda x, y: math.hypot(x, y),
    torch.log: lambda x: math.log(x),
    torch.maximum: lambda x, y: max(x, y),
    torch.minimum: lambda x, y: min(x, y),
    torch.nan_to_num: lambda x: 0.0 if math.isnan(x) else x,
    torch.ones_like: lambda x: 1.0,
    torch.reciprocal: lambda x: 1 / x,
    torch.sqrt: lambda x: math.sqrt(x),
    torch.tanh: lambda x: math.tanh(x),
    torch.where: lambda condition, x, y: x if condition else y,
}
_SIZE_GAINS, _MEASURE_GAINS = rays.SIZE_GAINS.numpy(), pairs.MEASURE_GAINS.numpy()
_MESSAGE_GAINS = messages.MESSAGE_GAINS.numpy()

_Array = Any  # NumPy's, whose elements the formulas take in place of tensors


class _Box(NamedTuple):
    usable: bool
    ray: rays.Ray
    body: rays.Body
    information: tuple


class CompiledRayLink:
    """The answers of `model`, as its weights are now, for a batch of one scene on the CPU."""

    def __init__(self, model: RayLink) -> None:
        net: Any = model.network
        self._model, rounds = model, net.rounds
        hidden = np.stack([_layer(step.message, step.state, step.appearance) for step in rounds])
        update = np.stack([_layer(step.update) for step in rounds])
        encoder, head = (tuple(map(_layer, mlp[::2])) for mlp in (net.encoder, net.confidence))
        running = hidden[: model.rounds], update[: model.rounds]
        doubt = tuple(map(_layer, net.doubt[::2])) if net.doubt else (np.empty((0, 0), "f4"),) * 3
        self._weights = (
            encoder,
            running,
            head,
            doubt,
            float(model.trust),
            net.merge_bias,
            net.legacy,
        )

    def __call__(self, batch: Batch) -> Association:
        if not 0 < len(batch) <= pairs.CROWD:  # the loops run over all pairs of boxes
            with torch.inference_mode():
                return self._model(self._model.connect(batch))
        camera = batch.camera.numpy()
        tables = [table.numpy().T[camera] for table in rays.camera_tables(batch.rig)]
        tables += [batch.box.numpy(), rays.undistorted(batch).numpy()]
        similarity = np.empty((0, 0), np.float32)
        if self._model.appearance and batch.embedding is not None:
            with full_precision():
                similarity = (batch.embedding @ batch.embedding.T).numpy()
        slot = np.unique(camera, return_inverse=True)[1]
        score = context.detector_scores(batch).numpy().astype(float)
        tables = [np.ascontiguousarray(table, float) for table in tables]
        ends, logit, cluster, right, moments = _associate(
            slot, tuple(tables), score, similarity, *self._weights
        )
        position, covariance = moments[:, :2], moments[:, 2:].reshape(-1, 2, 2)
        answer = ends, expit(logit), cluster, expit(right), position, covariance
        return Association(*map(torch.from_numpy, answer))


def _layer(*summed: nn.Linear) -> np.ndarray:
    """[inputs + 1, outputs] the layers' weights on their joined inputs, and the first's bias."""
    rows = torch.cat([*(layer.weight.T for layer in summed), summed[0].bias[None]])
    return rows.detach().cpu().contiguous().numpy()


def _compiled_now(signature: str, name: str = "") -> Callable[[Function], Function]:
    """Compiled on import, or loaded from the cache, so that no live instant waits for it."""

    def decorate(function: Function) -> Function:
        compiled: Any = kernel(function, uses=(person, compiled_linkage), name=name)
        with suppress(OSError):  # the cache has no room, and the code stays in memory
            compiled.compile(signature)
        return compiled

    return decorate


for _function in [*ON_NUMBERS, *FORMULAS]:
    helper(_function, ON_NUMBERS.get(_function))


@_compiled_now("(i8[::1], i8[:, ::1], f4[::1])")
def agglomerate(slot: _Array, ends: _Array, logit: _Array) -> _Array:
    """[N] the lowest box of each box's cluster, as `ops.linkage` finds it from summed logits."""
    boxes = len(slot)
    total = np.empty((boxes, boxes))  # between clusters; minus infinity where they cannot merge
    for a in range(boxes):
        for b in range(boxes):
            total[a, b] = -np.inf if slot[a] == slot[b] else PRUNED
    for pair, value in enumerate(logit):
        total[ends[0, pair], ends[1, pair]] = total[ends[1, pair], ends[0, pair]] = value
    return compiled_linkage.contract_edges(total)


@helper
def _add(sums: _Array, weight: float, values: Any) -> None:
    for k, value in enumerate(values):
        sums[k] += weight * value


@helper
def _less(rest: _Array, sums: _Array, weight: float, values: Any) -> _Array:
    """The sums without one vote, written into `rest`."""
    for k, value in enumerate(values):
        rest[k] = sums[k] - weight * value
    return rest


@helper
def _squash(value: float) -> float:
    return value / math.sqrt(abs(value) + 1)


@helper
def _interleave(rows: _Array, row: int, values: Any, gains: _Array) -> None:
    """Rows 2p and 2p + 1 are a pair's ends. Each has its own values, with the other's between."""
    for k, value in enumerate(values):
        rows[row, 2 * k] = rows[row ^ 1, 2 * k + 1] = _squash(value * gains[k, 0] + gains[k, 1])


@helper
def _linear(inputs: _Array, layer: _Array, relu: bool) -> _Array:
    outputs, floor = np.dot(inputs, layer[:-1]), np.float32(0 if relu else -np.inf)
    for row in range(len(outputs)):
        for k in range(outputs.shape[1]):
            outputs[row, k] = max(outputs[row, k] + layer[-1, k], floor)
    return outputs


@helper
def _box_context(slot: _Array, corners: _Array, score: _Array, seen: list) -> list:
    """Each box's `context.context_features`."""
    highest, lowest = -np.inf, np.inf
    for value in score:
        if not math.isnan(value):
            highest, lowest = max(highest, value), min(lowest, value)
    outlines, scene_mean, count = [], 0.0, np.zeros(slot[-1] + 1)
    for n, (left, top, right, bottom) in enumerate(corners):
        deficit = context.score_deficit(score[n], highest, lowest)
        outlines.append(context.Outline(left, top, right, bottom, seen[n][1].slopes[1], deficit))
        scene_mean += context.log_deficit(deficit) / len(slot)
        count[slot[n]] += 1 - deficit
    found, most = [], np.empty(6)
    for a, own in enumerate(outlines):
        most[:] = 0
        for b, other in enumerate(outlines):
            if slot[a] == slot[b] and a != b and other.left < own.right and own.left < other.right:
                first = own.left < other.left or (own.left == other.left and a < b)
                for k, value in enumerate(context.overlaps(own, other, -1.0 if first else 1.0)):
                    most[k] = max(most[k], value)
        found.append(context.context_features(most, own.deficit, scene_mean, count[slot[a]]))
    return found


@helper
def _cast_rays(slot: _Array, tables: tuple, score: _Array, legacy: bool) -> tuple:
    """The boxes, their features [N, BOX_FEATURES], and the scene's unit."""
    centres, cameras, corners, undistorted = tables
    seen, boxes, mean = [], [], 0.0
    for n in range(len(corners)):
        camera = rays.camera_of(cameras[n])
        seen.append((camera, rays.line_of_sight(camera, corners[n], undistorted[n], legacy)))
    for robust in (False, True):
        total = weights = 0.0
        for _, sight in seen:
            weight = rays.robust_weight(sight, mean) if robust else sight.weight
            total, weights = total + weight * sight.log_stature, weights + weight
        mean = total / weights
    unit, features = math.exp(mean) / person.PERSON_HEIGHT, np.zeros((len(seen), rays.BOX_FEATURES))
    for n, (covered, around) in enumerate(_box_context(slot, corners, score, seen)):
        (camera, sight), side = seen[n], 0.0 if legacy else covered
        centre = centres[n, 0] - centres[0, 0], centres[n, 1] - centres[0, 1]
        usable, ray, body, own, evidence = rays.cast_ray(
            camera, corners[n], sight, centre, unit, side
        )
        boxes.append(_Box(usable, ray, body, evidence))
        _add(features[n], 1.0, own + around)
        for k in range(len(_SIZE_GAINS)):
            features[n, k] = math.log(features[n, k]) * _SIZE_GAINS[k, 0] + _SIZE_GAINS[k, 1]
    return boxes, features[:, : rays.LEGACY_BOX_FEATURES if legacy else rays.BOX_FEATURES], unit


@helper
def _ray_graph(slot: _Array, boxes: _Array) -> list:
    """Each plausible pair's two boxes and its statistics."""
    slots, near, kept = slot[-1] + 1, [], []
    best, matches = np.full((len(slot), slots), np.inf), np.zeros((slots, slots, 4))
    for a, box in enumerate(boxes):
        own = pairs.search_area(box.ray)
        for b in range(a + 1, len(slot)):
            far = boxes[b]
            if slot[a] != slot[b] and box.usable and far.usable:
                radius, xx, yy, xy = pairs.search_area(far.ray)
                area = own[0] + radius, own[1] + xx, own[2] + yy, own[3] + xy
                east, north = far.ray.x - box.ray.x, far.ray.y - box.ray.y
                if abs(east) < area[0] and abs(north) < area[0]:  # spares most of the roots
                    distance = pairs.mahalanobis(east, north, area)
                    if distance < pairs.GATE:
                        near.append((a, b, (distance, east, north, 1.0)))
                        best[a, slot[b]] = min(best[a, slot[b]], distance)
                        best[b, slot[a]] = min(best[b, slot[a]], distance)
    for a, b, vote in near:
        if vote[0] == min(best[a, slot[b]], best[b, slot[a]]):
            _add(matches[slot[a], slot[b]], 1.0, vote)
    rest = np.empty(4)
    for a, b, vote in near:
        (distance, east, north, _), first, second = vote, best[a, slot[b]], best[b, slot[a]]
        mutual = distance == min(first, second)
        _less(rest, matches[slot[a], slot[b]], 1.0 * mutual, vote)
        close, statistics = pairs.pair_statistics(distance, east, north, first, second, rest)
        if mutual or close:
            kept.append((a, b, statistics))
    return kept


@helper
def _pair_features(boxes: _Array, features: _Array, graph: list) -> tuple[_Array, _Array]:
    """[2, E] the pairs, and [2E, 2 PAIR_FEATURES] the encoder's input."""
    ends = np.empty((2, len(graph)), np.int64)
    rows = np.empty((2 * len(graph), 2 * (len(_MEASURE_GAINS) + features.shape[1])), np.float32)
    for row in range(len(rows)):
        (a, b, statistics), end = graph[row // 2], row % 2
        a, b, sign = (b, a, -1.0) if end else (a, b, 1.0)
        own, far, best, ends[end, row // 2] = boxes[a], boxes[b], statistics[1 + end], a
        measures = pairs.measure_pair(own.ray, own.body, far.ray, far.body, statistics, best, sign)
        _interleave(rows, row, measures, _MEASURE_GAINS)
        for k in range(features.shape[1]):
            column = 2 * (len(measures) + k)
            rows[row, column] = rows[row ^ 1, column + 1] = features[a, k]
    return ends, rows


@helper
def _messages(
    rows: _Array, slot: _Array, boxes: _Array, ends: _Array, logits: _Array, voters: _Array
) -> None:
    """Fills the first columns of `rows`, whose pairs are the first of the voters."""
    count, slots, sure = len(slot), slot[-1] + 1, messages.MAX_LOGIT
    rivalries, shifts = np.zeros((count, slots, 2)), np.zeros((slots, slots, 4))
    strong, groups = np.zeros((count, count)), np.zeros((count, 6))
    votes: list[Any] = []
    for n, box in enumerate(boxes):
        _add(groups[n], 1.0, box.information)
    for pair in voters:
        logit = min(max(logits[pair], -sure), sure)
        odds = math.exp(logit)
        belief = odds / (1 + odds)
        for a, b in ((ends[0, pair], ends[1, pair]), (ends[1, pair], ends[0, pair])):
            ray, far = boxes[a].ray, boxes[b].ray
            step = far.x - ray.x, far.y - ray.y
            shift = messages.shift_vote(ray, step[0], step[1], far.spread)
            _add(rivalries[a, slot[b]], 1.0, (belief, odds))
            _add(groups[b], belief, boxes[a].information)
            _add(shifts[slot[a], slot[b]], belief, shift)
            strong[a, b] = max(belief - messages.MIN_SUPPORT, 0)
            if len(votes) < len(rows):
                votes.append((a, b, logit, belief, odds, step, shift))

    group, common, support = np.empty(6), np.empty(4), 0.0
    for row, (a, b, logit, belief, odds, step, shift) in enumerate(votes):
        if row % 2 == 0:
            support = np.dot(strong[a], strong[b])
        rivals, rival_odds = rivalries[a, slot[b], 0] - belief, rivalries[a, slot[b], 1] - odds
        counts = logit, rivals, rival_odds, support, groups[a, -1] - belief - rivals
        _less(group, groups[b], belief, boxes[a].information)
        _less(common, shifts[slot[a], slot[b]], belief, shift)
        said = messages.message(boxes[a].ray, step, counts, group, common)
        _interleave(rows, row, said, _MESSAGE_GAINS)


@helper
def _appearance(
    rows: _Array, similarity: _Array, ends: _Array, logits: _Array, voters: _Array, trust: float
) -> None:
    """Fills the last columns of `rows`, whose pairs are the first of the voters."""
    sums, rest, votes = np.zeros(6), np.empty(6), []
    for pair in voters:
        cosine = np.float64(similarity[ends[0, pair], ends[1, pair]])
        votes.append((cosine, messages.appearance_vote(1 / (1 + math.exp(-logits[pair])), cosine)))
        _add(sums, 1.0, votes[-1][1])
    for row in range(0, len(rows), 2):
        cosine, vote = votes[row // 2]
        said = messages.appearance_message(cosine, _less(rest, sums, 1.0, vote))
        for k, value in enumerate(said):
            rows[row, k - len(said)] = rows[row + 1, k - len(said)] = trust * _squash(value)


@helper
def _pair_evidence(ends: _Array, logits: _Array, cluster: _Array) -> tuple[_Array, _Array]:
    own, sums = np.zeros((2, len(cluster), 4))  # cost within, cost without, links and size
    for pair, logit in enumerate(logits):
        inside = cluster[ends[0, pair]] == cluster[ends[1, pair]]
        cost = np.logaddexp(0.0, -logit if inside else logit)
        for box in ends[:, pair]:
            own[box, 0 if inside else 1] += cost
            own[box, 2] += inside
    for n, group in enumerate(cluster):
        own[n, 3] = 1
        _add(sums[group], 1.0, own[n])
    usual, rows = 0.0, np.empty((len(cluster), confidence.GROUP_FEATURES), np.float32)
    for group in cluster:
        usual += min((sums[group, 0] + sums[group, 1]) / sums[group, 3], 1) / len(cluster)
    for n, group in enumerate(cluster):
        within, without, links, size = sums[group]
        for k, feature in enumerate(confidence.group_features(within, without, links, size, usual)):
            rows[n, k] = confidence.log_scale(feature)
    return rows, own


@helper
def _doubt_features(
    first: _Array, group: _Array, costs: _Array, boxes: _Array, features: _Array, cluster: _Array
) -> _Array:
    information = np.zeros((len(boxes), 6))
    for n, box in enumerate(boxes):
        _add(information[cluster[n]], 1.0, box.information)
    rows = np.zeros((len(boxes), confidence.DOUBT_FEATURES), np.float32)
    for n, box in enumerate(boxes):
        place = information[cluster[n], :5]
        fit = confidence.fit_features(box.ray, box.body, place, costs[n, 0], costs[n, 1])
        rows[n, 0] = confidence.LOGIT_GAIN * first[n]
        _add(rows[n, 1:], 1.0, group[n])
        _add(rows[n, 1 + confidence.GROUP_FEATURES :], 1.0, fit)
        _add(rows[n, -rays.BOX_FEATURES :], 1.0, features[n])
    return rows


@helper
def _revise(right: _Array, rows: _Array, cluster: _Array, doubt: tuple) -> None:
    """Turns the groups' first logits into those of `Network.revised_logits`."""
    for depth, layer in enumerate(doubt):
        rows = _linear(rows, layer, depth < len(doubt) - 1)
    total = np.zeros(len(cluster))
    for n, group in enumerate(cluster):
        total[group] -= np.logaddexp(0.0, -(right[n] + rows[n, 0]))
    for n, group in enumerate(cluster):
        right[n] = confidence.log_odds(total[group])


@helper
def _positions(boxes: _Array, cluster: _Array, origin: _Array, unit: float) -> _Array:
    """[N, 6] the mean and covariance of each box's group."""
    groups, moments = np.zeros((len(boxes), 5)), np.zeros((len(boxes), 6))
    for n, box in enumerate(boxes):
        if box.usable:
            own = positions.in_rig_metres(box.information, origin, unit)
            _add(groups[cluster[n]], 1.0, own)
    for n, group in enumerate(cluster):
        xx, yy, xy, x, y = groups[group]
        _add(moments[n], 1.0, positions.mean_and_covariance(xx, yy, xy, x, y))
    return moments


@_compiled_now(
    "(i8[::1], UniTuple(f8[:, ::1], 4), f8[::1], f4[:, ::1], UniTuple(f4[:, ::1], 3),"
    " UniTuple(f4[:, :, ::1], 2), UniTuple(f4[:, ::1], 2), UniTuple(f4[:, ::1], 3), f8, f8, b1)",
    name="RayLink for live instants",
)
def _associate(
    slot: _Array,
    tables: tuple,
    score: _Array,
    similarity: _Array,
    encoder: tuple,
    rounds: tuple,
    head: tuple,
    doubt: tuple,
    trust: float,
    merge_bias: float,
    legacy: bool,
) -> tuple:
    boxes, features, unit = _cast_rays(slot, tables, score, legacy)
    ends, state = _pair_features(boxes, features, _ray_graph(slot, boxes))
    for depth, layer in enumerate(encoder):
        state = _linear(state, layer, depth < len(encoder) - 1)
    logits, contested = np.empty(ends.shape[1], np.float32), []
    for pair in range(len(logits)):
        logits[pair] = state[2 * pair, 0] + state[2 * pair + 1, 0]
        if logits[pair] > -network.PRUNE_LOGIT:
            contested.append(pair)

    for step in range(len(rounds[0])):
        hidden, update = rounds[0][step], rounds[1][step]
        undecided = [pair for pair in contested if abs(logits[pair]) < network.SETTLED]
        voters = undecided + [pair for pair in contested if abs(logits[pair]) >= network.SETTLED]
        rows = np.zeros((2 * len(undecided), len(hidden) - 1), np.float32)
        _messages(rows, slot, boxes, ends, logits, voters)
        for row in range(len(rows)):
            for k in range(state.shape[1]):
                rows[row, 2 * messages.MESSAGES + k] = state[2 * undecided[row // 2] + row % 2, k]
        if len(similarity):
            _appearance(rows, similarity, ends, logits, voters, trust)
        change = _linear(_linear(rows, hidden, True), update, False)
        for row in range(len(rows)):
            pair = undecided[row // 2]
            for k in range(state.shape[1]):
                state[2 * pair + row % 2, k] += change[row, k]
            logits[pair] = state[2 * pair, 0] + state[2 * pair + 1, 0]

    cluster = agglomerate(slot, ends, logits + np.float32(merge_bias))
    group, costs = _pair_evidence(ends, logits, cluster)
    right = _linear(_linear(group, head[0], True), head[1], False).ravel()
    if len(doubt[0]):
        _revise(
            right, _doubt_features(right, group, costs, boxes, features, cluster), cluster, doubt
        )
    return ends, logits, cluster, right, _positions(boxes, cluster, tables[0][0], unit)
