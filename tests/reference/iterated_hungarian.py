"""`iterated_hungarian` for one scene, written plainly with SciPy."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist


def clusters(ground, camera, gate=2.5, passes=10):
    """The scene's clusters, as a set of sets of boxes."""
    groups, before = [], None
    for _ in range(passes):
        for current in np.unique(camera):
            boxes = np.flatnonzero(camera == current).tolist()
            groups = [rest for group in groups if (rest := group.difference(boxes))]
            alone = set(boxes)
            if groups:
                centres = [ground[list(group)].mean(0) for group in groups]
                gain = np.maximum(gate - cdist(ground[boxes], centres), 0)
                for row, column in zip(*linear_sum_assignment(gain, maximize=True), strict=True):
                    if gain[row, column] > 0:
                        groups[column] |= {boxes[row]}
                        alone.remove(boxes[row])
            groups += [frozenset({box}) for box in alone]
        if set(groups) == before:
            break
        before = set(groups)
    return set(groups)
