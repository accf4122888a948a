"""The plain baseline: a Kalman filter for each person, on a method's groups as they are."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import linear_sum_assignment

from sgccca.core.scenes import group_places
from sgccca.errors import require_between
from sgccca.metrics.tracking import LONGEST_ABSENCE
from sgccca.tracking.base import NONE, Instants, TrackingMethod, Tracks

_SCORES = 0.0, 0.5, 0.7, 0.8, 0.9, 0.95  # that validation chooses from
_TRACK = np.dtype(
    [
        ("number", "i8"),
        ("state", "f8", (2, 2)),  # position and velocity, by axis
        ("covariance", "f8", (2, 2)),  # equal for both axes
        ("seen", "f8"),
        ("hits", "i8"),
    ]
)


class KalmanTracker(TrackingMethod):
    """Groups are matched to the predicted positions by distance, as SORT does it with boxes.

    Args:
        min_score: A group whose best box scores less is left out. Validation replaces it.
        gate: Metres from the prediction beyond which a group is somebody else.
        error: Metres by which a group's position errs.
        acceleration: The density of the random acceleration, in m²/s³.
        hits: Instants that a track needs to count.
    """

    name = "kalman"
    needs = frozenset({"homography"})

    def __init__(
        self,
        min_score: float = 0.9,
        gate: float = 1.5,
        error: float = 0.3,
        acceleration: float = 0.5,
        hits: int = 3,
    ) -> None:
        for name, value in (("gate", gate), ("error", error), ("acceleration", acceleration)):
            require_between(f"tracker.{name}", value, 1e-6, 1e6)
        self.min_score, self._gate, self._error = min_score, gate, error
        self._acceleration, self._least_hits = acceleration, hits

    def tune(self, idf1: Callable[[], float]) -> None:
        def scored(least: float) -> float:
            self.min_score = least
            return idf1()

        self.min_score = max(_SCORES, key=scored)

    def start(self, online: bool) -> None:
        self._online, self._now = online, 0.0
        self._tracks = np.empty(0, _TRACK)
        self._started, self._confirmed = 0, set[int]()

    def update(self, instants: Instants) -> Tracks:
        batch, cluster = instants.batch, instants.association.cluster.numpy()
        _, first, group = np.unique(cluster, return_index=True, return_inverse=True)
        place = group_places(batch, instants.association).numpy()[first]
        usable = np.isfinite(place).all(1)
        if batch.score is not None:
            usable &= np.bincount(group, ~(batch.score.numpy() < self.min_score)) > 0
        number, scene = np.full(len(first), NONE), batch.scene.numpy()[first]
        for index, now in enumerate(instants.time):
            groups = np.flatnonzero(usable & (scene == index))
            self._predict(now)
            number[groups] = self._correct(self._match(place[groups]), place[groups])
        return Tracks(number[group])

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        number = np.arange(self._started)
        person = np.where(np.isin(number, list(self._confirmed)), number, NONE)
        return person, np.full(len(number), np.nan)

    def _predict(self, now: float) -> None:
        dt, self._now = now - self._now, now
        self._tracks = tracks = self._tracks[now - self._tracks["seen"] <= LONGEST_ABSENCE]
        step = np.array([[1, dt], [0, 1]])
        noise = self._acceleration * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
        tracks["state"] = step @ tracks["state"]
        tracks["covariance"] = step @ tracks["covariance"] @ step.T + noise

    def _match(self, place: np.ndarray) -> np.ndarray:
        """[groups] the index of each one's track. Those that have none start one."""
        distance = np.linalg.norm(place[:, None] - self._tracks["state"][:, 0], axis=2)
        gain = (self._gate - distance).clip(0)
        rows, columns = linear_sum_assignment(gain, maximize=True)
        index, near = np.full(len(place), NONE), gain[rows, columns] > 0
        index[rows[near]] = columns[near]
        new = np.zeros((index == NONE).sum(), _TRACK)
        new["number"], new["covariance"] = self._started + np.arange(len(new)), np.eye(2)
        new["state"][:, 0] = place[index == NONE]
        index[index == NONE] = len(self._tracks) + np.arange(len(new))
        self._tracks, self._started = np.append(self._tracks, new), self._started + len(new)
        return index

    def _correct(self, index: np.ndarray, place: np.ndarray) -> np.ndarray:
        tracks = self._tracks[index]
        covariance = tracks["covariance"]
        gain = covariance[..., :1] / (covariance[:, :1, :1] + self._error**2)
        tracks["state"] += gain * (place[:, None] - tracks["state"][:, :1])
        tracks["covariance"] -= gain * covariance[:, :1]
        tracks["seen"], tracks["hits"] = self._now, tracks["hits"] + 1
        self._tracks[index], confirmed = tracks, tracks["hits"] >= self._least_hits
        if self._online:
            return np.where(confirmed, tracks["number"], NONE)
        self._confirmed.update(tracks["number"][confirmed].tolist())
        return tracks["number"]
