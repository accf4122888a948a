"""`sgccca.ops.linkage` on summed logits, for one scene."""

import numpy as np

from sgccca.methods.raylink.compiled.jit import kernel
from sgccca.methods.raylink.model import PRUNED


@kernel("(i8[::1], i8[:, ::1], f4[::1])")
def agglomerate(slot: np.ndarray, pairs: np.ndarray, logit: np.ndarray) -> np.ndarray:
    """[N] the lowest box of each box's cluster."""
    boxes = len(slot)
    total = np.empty((boxes, boxes))  # between clusters; minus infinity where they cannot merge
    for a in range(boxes):
        for b in range(boxes):
            total[a, b] = -np.inf if slot[a] == slot[b] else PRUNED
    for pair, value in enumerate(logit):
        total[pairs[0, pair], pairs[1, pair]] = total[pairs[1, pair], pairs[0, pair]] = value

    cluster, choice, merging = np.arange(boxes), np.empty(boxes, np.int64), True
    while merging:
        for a in range(boxes):
            choice[a], most = a, 0.0
            for b in range(boxes):
                if total[a, b] > most:
                    choice[a], most = b, total[a, b]
        merging = False
        for a in range(boxes):
            b = choice[a]
            if a < b and choice[b] == a:
                merging = True
                for other in range(boxes):
                    total[a, other] = total[other, a] = total[a, other] + total[b, other]
                    total[b, other] = total[other, b] = -np.inf
                    if cluster[other] == b:
                        cluster[other] = a
    return cluster
