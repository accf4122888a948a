"""`raylink.context` for one scene. Messages are made for the `wanted` pairs only."""

import math

import numpy as np

from sgccca.methods.raylink.compiled.features import on_ray
from sgccca.methods.raylink.compiled.groups import locate
from sgccca.methods.raylink.compiled.jit import helper, kernel
from sgccca.methods.raylink.context import APPEARANCE_MESSAGES, FAINT, MESSAGES


@helper
def _evidence(line: np.ndarray, a: int, b: int, belief: float) -> tuple[float, ...]:
    """A pair's weighted vote on its two cameras' common shift."""
    east, north = line[0, b] - line[0, a], line[1, b] - line[1, a]
    weight = belief / (line[4, a] ** 2 + line[4, b] ** 2 + 0.5)
    return (
        weight * east,
        weight * north,
        weight * min(abs(on_ray(line, a, east, north)[1]), 1),
        weight,
    )


@kernel("(i8[::1], f4[:, ::1], f4[:, ::1], i8[:, ::1], f4[::1], i8[::1])")
def messages(
    slot: np.ndarray,
    line: np.ndarray,
    information: np.ndarray,
    pairs: np.ndarray,
    logits: np.ndarray,
    wanted: np.ndarray,
) -> np.ndarray:
    """[2, wanted, MESSAGES] before their gains."""
    boxes, slots = len(slot), slot[-1] + 1
    beliefs, odds = np.zeros((boxes, slots)), np.zeros((boxes, slots))
    strong, shifts = np.zeros((boxes, boxes)), np.zeros((slots, slots, 4))
    groups = information.astype(np.float64)
    for pair, logit in enumerate(logits):
        own_odds = math.exp(min(max(logit, -8.0), 8.0))
        belief = own_odds / (1 + own_odds)
        for a, b in ((pairs[0, pair], pairs[1, pair]), (pairs[1, pair], pairs[0, pair])):
            beliefs[a, slot[b]] += belief
            odds[a, slot[b]] += own_odds
            strong[a, b] = max(belief - FAINT, 0)
            for k in range(6):
                groups[k, b] += belief * information[k, a]
            for k, vote in enumerate(_evidence(line, a, b, belief)):
                shifts[slot[a], slot[b], k] += vote

    said, group, shift = np.empty((2, len(wanted), MESSAGES), np.float32), np.empty(6), np.empty(4)
    for place, pair in enumerate(wanted):
        logit = min(max(logits[pair], -8.0), 8.0)
        belief, support = 1 / (1 + math.exp(-logit)), 0.0
        for third in range(boxes):
            support += strong[pairs[0, pair], third] * strong[pairs[1, pair], third]
        for end in range(2):
            a, b, row = pairs[end, pair], pairs[1 - end, pair], said[end, place]
            rivals = beliefs[a, slot[b]] - belief
            company = groups[5, a] - belief - rivals
            row[0], row[1] = logit, logit - math.log(odds[a, slot[b]] - math.exp(logit) + 1)
            row[2], row[3], row[4], row[5] = rivals, support, company - support, company

            for k in range(6):
                group[k] = groups[k, b] - belief * information[k, a]
            east, north = locate(group)
            along, across = on_ray(line, a, east - line[0, a], north - line[1, a])
            row[6], row[8] = along / line[4, a], abs(across)

            for k, vote in enumerate(_evidence(line, a, b, belief)):
                shift[k] = shifts[slot[a], slot[b], k] - vote
            east, north = shift[0] / (shift[3] + 0.7), shift[1] / (shift[3] + 0.7)
            step = line[0, b] - line[0, a] - east, line[1, b] - line[1, a] - north
            along, across = on_ray(line, a, *step)
            row[7], row[9] = along / line[4, a], abs(across)
            row[10], row[11], row[12] = (
                math.hypot(east, north),
                shift[2] / (shift[3] + 0.7),
                shift[3],
            )
    return said


@kernel("(f4[::1], f4[::1], i8[::1])")
def appearance(logits: np.ndarray, similarities: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """[wanted, APPEARANCE_MESSAGES] before they are squashed."""
    moments = np.empty((len(logits), 2, 3))  # of the likely and of the unlikely matches
    sums = np.zeros((2, 3))
    for pair, logit in enumerate(logits):
        belief = 1 / (1 + math.exp(-logit))
        for kind, weight in enumerate((belief, 1 - belief)):
            for power in range(3):
                moments[pair, kind, power] = weight * similarities[pair] ** power
                sums[kind, power] += moments[pair, kind, power]

    said, count, mean = (
        np.empty((len(wanted), APPEARANCE_MESSAGES), np.float32),
        np.empty(2),
        np.empty(2),
    )
    for place, pair in enumerate(wanted):
        scatter = 0.0
        for kind in range(2):
            total = sums[kind, 1] - moments[pair, kind, 1]
            count[kind] = max(sums[kind, 0] - moments[pair, kind, 0], 1e-3)
            mean[kind] = total / count[kind]
            scatter += sums[kind, 2] - moments[pair, kind, 2] - total * mean[kind]
        deviation = math.sqrt((max(scatter, 0) + 2e-3) / (count[0] + count[1]))
        chance = 1.5 * math.sqrt(1 / count[0] + 1 / count[1])
        separation = min(max((mean[0] - mean[1]) / deviation - chance, 0), 4)
        score = min(max((similarities[pair] - (mean[0] + mean[1]) / 2) / deviation, -4), 4)
        said[place, 0], said[place, 1] = separation * score, math.tanh(separation) * score
        said[place, 2] = separation
    return said
