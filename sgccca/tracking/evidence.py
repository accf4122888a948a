"""Step 2: what all instants say of a pair of boxes in two cameras.

A pair continues the pair of its boxes' predecessors. Whether the two show one person is the state
of a hidden Markov model along that chain, which is drawn anew where a link is wrong. If the links
hold with probability s, the belief p of one pair reaches the next as s·p + (1 − s)/2.
"""

import math

import numpy as np

from sgccca.ops.compiled_linkage import contract_edges
from sgccca.tracking.records import NONE, Settings
from sgccca.utils.jit import helper, kernel

PAIR = np.dtype(
    [
        ("offset", "i8"),  # from its first box to its second
        ("logit", "f4"),  # of this instant alone, weighted by how new it is
        ("past", "f4"),  # the message from earlier instants
        ("future", "f4"),
    ],
    align=True,
)

_SUREST = 8.0  # log-odds, of a group
_CLIP = 6.0  # log-odds of a method's affinity
_LEAST_REAL = 0.25  # of its weight is left to the match of a box that is surely false


@kernel
def list_pairs(
    boxes: np.ndarray,
    ends: np.ndarray,
    affinity: np.ndarray,
    cluster: np.ndarray,
    earlier: float,
    settings: Settings,
) -> tuple[np.ndarray, np.ndarray]:
    """A method's answer as `PAIR` records by first box, and [N] where each box's records end.

    Methods scale their affinities as they like, so an affinity may strengthen the method's own
    decision and cannot reverse it. `earlier` is the time of the instant before these boxes.
    """
    weight, stops = np.empty(len(boxes)), np.zeros(len(boxes) + 1, np.int64)
    for pair in range(len(affinity)):
        stops[ends[0, pair] + 1] += 1
    for box in range(len(boxes)):
        if box and boxes[box]["frame"] != boxes[box - 1]["frame"]:
            earlier = boxes[box - 1]["time"]
        weight[box] = min((boxes[box]["time"] - earlier) / settings.independent, 1.0)
        stops[box + 1] += stops[box]
    pairs = np.empty(len(affinity), PAIR)
    for listed in range(len(affinity)):
        a, b, share = ends[0, listed], ends[1, listed], np.float64(affinity[listed])
        logit = min(max(math.log((share + 1e-9) / (1 - share + 1e-9)), -_CLIP), _CLIP)
        if cluster[a] == cluster[b]:
            real = _LEAST_REAL + (1 - _LEAST_REAL) * min(boxes[a]["real"], boxes[b]["real"])
            logit = real * (settings.affinity * max(logit, 0.0) + settings.decision)
        else:
            logit = settings.affinity * min(logit, 0.0) - settings.decision
        pair = pairs[stops[a]]
        pair["offset"], pair["logit"], pair["past"], pair["future"] = b - a, weight[a] * logit, 0, 0
        stops[a] += 1
    return pairs, stops[:-1]


@kernel
def pass_messages(
    boxes: np.ndarray,
    pairs: np.ndarray,
    first_pair: np.ndarray,
    start: int,
    stop: int,
    backward: bool,
    settings: Settings,
) -> None:
    """Fill `past` for the pairs of boxes `start` to `stop`, or going `backward`, `future`.

    The pairs of box i are `pairs[first_pair[i] : first_pair[i + 1]]`.
    """
    for step in range(start, stop):
        box = stop - 1 - (step - start) if backward else step
        for pair in pairs[first_pair[box] : first_pair[box + 1]]:
            a, b, holds = _neighbours(
                boxes, box, box + pair["offset"], backward, settings.surest_link
            )
            message = 0.0
            if a != NONE:
                belief = settings.unlisted
                for other in pairs[first_pair[a] : first_pair[a + 1]]:
                    if a + other["offset"] == b:
                        belief = other["logit"] + (other["future"] if backward else other["past"])
                kept = holds * math.tanh(belief / 2)
                message = math.log((1 + kept) / (1 - kept))
            if backward:
                pair["future"] = message
            else:
                pair["past"] = message


@helper
def _neighbours(
    boxes: np.ndarray, a: int, b: int, later: bool, surest: float
) -> tuple[int, int, float]:
    """The two chains' boxes at the nearest instant that has both, and the chance that they hold."""
    holds, start = 1.0, a
    while a == start or boxes[a]["frame"] != boxes[b]["frame"]:
        moves_a = a == start or (boxes[a]["frame"] < boxes[b]["frame"]) == later
        box = a if moves_a else b
        to = box + boxes[box]["next"] if later else box - boxes[box]["previous"]
        if to == box or to < 0:
            return NONE, NONE, 0.0
        holds /= 1 + math.exp(-min(boxes[max(box, to)]["strength"], surest))
        a, b = (to, b) if moves_a else (a, to)
    return a, b, holds


@kernel
def group(
    boxes: np.ndarray,
    pairs: np.ndarray,
    first_pair: np.ndarray,
    start: int,
    stop: int,
    settings: Settings,
) -> None:
    """Fill `group` and `confidence` from the pooled evidence, for boxes `start` to `stop`."""
    # Only boxes that positive pairs connect can merge, so each such component is a small matrix.
    root, following = np.arange(stop - start), np.full(stop - start, NONE)
    for a in range(stop - start):
        for pair in pairs[first_pair[start + a] : first_pair[start + a + 1]]:
            if _pooled(pair) > 0:
                first, second = _root(root, a), _root(root, a + pair["offset"])
                root[max(first, second)] = min(first, second)
    for a in range(stop - start - 1, -1, -1):
        first = root[a] = _root(root, a)
        if first != a:
            following[a], following[first] = following[first], a
    members, place = np.empty(stop - start, np.int64), np.empty(stop - start, np.int64)
    instant = 0
    for first in range(stop - start):
        if boxes[start + first]["frame"] != boxes[start + instant]["frame"]:
            instant = first
        count, a = 0, first if root[first] == first else NONE
        while a != NONE:
            members[count], place[a] = start + a, count
            count, a = count + 1, following[a]
        if count:
            total = np.empty((count, count))
            for i in range(count):
                for j in range(count):
                    shared = boxes[members[i]]["camera"] == boxes[members[j]]["camera"]
                    total[i, j] = -np.inf if shared else settings.unlisted
            for i in range(count):
                for pair in pairs[first_pair[members[i]] : first_pair[members[i] + 1]]:
                    b = members[i] - start + pair["offset"]
                    if root[b] == first:
                        total[i, place[b]] = total[place[b], i] = _pooled(pair)
            for i, lowest in enumerate(contract_edges(total)):
                boxes[members[i]]["group"] = members[lowest] - start - instant
    _judge(boxes[start:stop], pairs, first_pair[start:])


@helper
def _judge(boxes: np.ndarray, pairs: np.ndarray, first_pair: np.ndarray) -> None:
    """A box's `confidence` is its mean evidence for its group, or against its best rival."""
    inside, partners = np.zeros(len(boxes)), np.zeros(len(boxes))
    for box in boxes:
        box["confidence"] = _SUREST
    for a in range(len(boxes)):
        for pair in pairs[first_pair[a] : first_pair[a + 1]]:
            b = a + pair["offset"]
            for end in (a, b):
                if boxes[a]["group"] == boxes[b]["group"]:
                    inside[end], partners[end] = inside[end] + _pooled(pair), partners[end] + 1
                else:
                    boxes[end]["confidence"] = min(boxes[end]["confidence"], -_pooled(pair))
    for a in range(len(boxes)):
        if partners[a]:
            boxes[a]["confidence"] = min(boxes[a]["confidence"], inside[a] / partners[a])


@helper
def _pooled(pair: np.void) -> float:
    return pair["logit"] + pair["past"] + pair["future"]


@helper
def _root(parent: np.ndarray, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node
