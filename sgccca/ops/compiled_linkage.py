"""`linkage.agglomerate` with summed gains, for use inside compiled loops."""

import numpy as np

from sgccca.utils.jit import helper


@helper
def contract_edges(total: np.ndarray) -> np.ndarray:
    """[N] the lowest box of each box's cluster. Each round merges all mutually best clusters.

    `total` [N, N] holds the gains, with minus infinity for boxes of one camera. It is overwritten.
    """
    boxes = len(total)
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
