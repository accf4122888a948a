"""A tracker of your own: each group continues the nearest group of the instant before.

sgccca track RIG --tracker examples.own_tracker:Nearest -o tracks.csv
python evaluate.py --config-dir examples/conf method=raylink tracker=nearest
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from sgccca import Instants, TrackingMethod, Tracks, parts


class Nearest(TrackingMethod):
    name = "nearest"
    needs = frozenset({"homography"})

    def __init__(self, reach: float = 1.0) -> None:
        self.reach = reach  # metres

    def start(self, online: bool) -> None:
        self._places, self._numbers, self._count = np.empty((0, 2)), np.empty(0, int), 0

    def update(self, instants: Instants) -> Tracks:
        batch, cluster = instants.batch, instants.association.cluster.numpy()
        place = parts.group_places(batch, instants.association).numpy()
        track = np.empty(len(batch), int)
        for scene in range(batch.num_scenes):
            rows = np.flatnonzero(batch.scene.numpy() == scene)
            _, first, group = np.unique(cluster[rows], return_index=True, return_inverse=True)
            track[rows] = self._follow(place[rows[first]])[group]
        return Tracks(track)

    def _follow(self, places: np.ndarray) -> np.ndarray:
        distance = np.linalg.norm(places[:, None] - self._places, axis=2)
        gain = np.fmax(self.reach - distance, 0)
        numbers = self._count + np.arange(len(places))
        for new, old in zip(*linear_sum_assignment(gain, maximize=True), strict=True):
            if gain[new, old] > 0:
                numbers[new] = self._numbers[old]
        self._places, self._numbers, self._count = places, numbers, self._count + len(places)
        return numbers
