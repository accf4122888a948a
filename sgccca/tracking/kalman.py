"""The plain baseline: a Kalman filter for each person, on a method's groups as they are."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import linear_sum_assignment

from sgccca.core.scenes import group_places
from sgccca.errors import require_between
from sgccca.geometry.boxes import box_iou
from sgccca.metrics.tracking import LONGEST_ABSENCE
from sgccca.tracking.base import Instants, TrackingMethod, Tracks
from sgccca.utils.arrays import NONE

_MIN_RANK = 0.4  # the best on simulation and on Terrace-detr's validation frames
_QUANTILES = 0.2, 0.4, 0.5, 0.6, 0.7, 0.8  # of the scores, which validation tries as thresholds
_RECENT = 1000  # scores of a camera, among which a box is ranked
_LEAST_OVERLAP = 0.1


def _track_record(cameras: int) -> np.dtype:
    return np.dtype(
        [
            ("number", "i8"),
            ("state", "f8", (2, 2)),  # position and velocity, by axis; NaN until it has a place
            ("covariance", "f8", (2, 2)),  # equal for both axes
            ("boxes", "f8", (cameras, 4)),  # the last x, y, w, h in each camera
            ("seen", "f8"),
            ("hits", "i8"),
        ]
    )


class KalmanTracker(TrackingMethod):
    """Groups are matched to the predicted positions by distance, as SORT does it with boxes.

    Without a place on the ground, a group is matched by the overlap with a track's last boxes.

    Args:
        min_score: A group whose best box scores less is left out.
        min_rank: A threshold for scores on any scale: a quantile of each camera's own. A group
            with no box above it may continue a track, but neither starts one nor keeps it alive.
            If neither is given, validation chooses one; without validation, this one is 0.4.
        gate: Metres from the prediction beyond which a group is somebody else.
        error: Metres by which a group's position errs.
        acceleration: The density of the random acceleration, in m²/s³.
        hits: Instants that a track needs to count.
    """

    name = "kalman"
    saved = "_now", "_tracks", "_started", "_scores"

    def __init__(
        self,
        min_score: float | None = None,
        min_rank: float | None = None,
        gate: float = 1.5,
        error: float = 0.3,
        acceleration: float = 0.5,
        hits: int = 3,
    ) -> None:
        for name, value in (("gate", gate), ("error", error), ("acceleration", acceleration)):
            require_between(f"tracker.{name}", value, 1e-6, 1e6)
        require_between("tracker.hits", hits, 1)
        if min_rank is not None:
            require_between("tracker.min_rank", min_rank, 0.0, 1.0)
        if min_score is not None:
            require_between("tracker.min_score", min_score, -1e9, 1e9)
        self.min_score, self.min_rank, self._gate, self._error = min_score, min_rank, gate, error
        self._usual_rank = _MIN_RANK if min_score is None else 0.0
        self._acceleration, self._least_hits = acceleration, hits

    def tune(self, idf1: Callable[[], float]) -> None:
        def objective(thresholds: tuple[float | None, float]) -> float:
            self.min_score, self.min_rank = thresholds
            return idf1()

        if self.min_score is None and self.min_rank is None:
            idf1()  # which shows the scores
            if self._scores:
                scores = np.quantile(np.concatenate([*self._scores.values()]), _QUANTILES).tolist()
                tried: list[tuple[float | None, float]] = [(None, r) for r in (_MIN_RANK, 0.0)]
                tried += [(None, rank) for rank in _QUANTILES] + [(s, 0.0) for s in scores]
                self.min_score, self.min_rank = max(dict.fromkeys(tried), key=objective)

    def start(self, online: bool) -> None:
        self._online, self._now = online, 0.0
        self._tracks = np.empty(0, _track_record(0))
        self._started, self._confirmed = 0, set[int]()
        self._scores: dict[int, np.ndarray] = {}  # each camera's recent ones

    def update(self, instants: Instants) -> Tracks:
        batch, cluster = instants.batch, instants.association.cluster.numpy()
        if not self._started:
            self._tracks = np.empty(0, _track_record(len(batch.rig)))
        camera, box = batch.camera.numpy(), batch.box.numpy().astype(float)
        box[:, 2:] -= box[:, :2]
        place = group_places(batch, instants.association).numpy()
        score = np.full(len(batch), np.nan) if batch.score is None else batch.score.numpy()
        number, scene = np.full(len(batch), NONE), batch.scene.numpy()
        best_first = np.argsort(-score, kind="stable")
        view = (cluster * len(batch.rig) + camera)[best_first]
        kept = np.sort(best_first[np.unique(view, return_index=True)[1]])  # a group's box in a view
        if self.min_score is not None:
            kept = kept[np.isin(cluster[kept], cluster[~(score < self.min_score)])]
        stops = scene[kept].searchsorted(np.arange(1, batch.num_scenes))
        for now, rows in zip(instants.time, np.split(kept, stops), strict=True):
            _, first, group = np.unique(cluster[rows], return_index=True, return_inverse=True)
            sure = np.bincount(group, self._is_sure(camera[rows], score[rows])) > 0
            self._predict(now)
            gain = self._gain(place[rows[first]], group, camera[rows], box[rows])
            index = self._match(gain, sure)
            used, shown = index != NONE, index[group] != NONE
            self._tracks["boxes"][index[group][shown], camera[rows[shown]]] = box[rows[shown]]
            index[used] = self._correct(index[used], place[rows[first]][used], sure[used])
            number[rows] = index[group]
        return Tracks(number)

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        number = np.arange(self._started)
        person = np.where(np.isin(number, list(self._confirmed)), number, NONE)
        return person, np.full(len(number), np.nan)

    def _is_sure(self, camera: np.ndarray, score: np.ndarray) -> np.ndarray:
        """[boxes] of one instant. Ranks make any two cameras' scores alike; NaN passes."""
        rank = np.ones(len(score))
        for own in np.unique(camera[np.isfinite(score)]).tolist():
            rows = (camera == own) & np.isfinite(score)
            recent = np.append(self._scores.get(own, []), score[rows])[-_RECENT:]
            self._scores[own], rank[rows] = recent, (recent <= score[rows, None]).mean(1)
        return rank >= (self._usual_rank if self.min_rank is None else self.min_rank)

    def _predict(self, now: float) -> None:
        dt, self._now = now - self._now, now
        self._tracks = tracks = self._tracks[now - self._tracks["seen"] <= LONGEST_ABSENCE]
        step = np.array([[1, dt], [0, 1]])
        noise = self._acceleration * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
        tracks["state"] = step @ tracks["state"]
        tracks["covariance"] = step @ tracks["covariance"] @ step.T + noise

    def _gain(
        self, place: np.ndarray, group: np.ndarray, camera: np.ndarray, box: np.ndarray
    ) -> np.ndarray:
        """[groups, tracks] positive where they may be matched."""
        gain = 1 - np.linalg.norm(place[:, None] - self._tracks["state"][:, 0], axis=2) / self._gate
        if (unplaced := np.isnan(gain)).any():
            overlap = np.zeros_like(gain)
            np.add.at(overlap, group, box_iou(box, self._tracks["boxes"][:, camera]).T)
            gain[unplaced] = (overlap / np.bincount(group)[:, None])[unplaced] - _LEAST_OVERLAP
        return gain.clip(0)

    def _match(self, gain: np.ndarray, sure: np.ndarray) -> np.ndarray:
        """[groups] each one's index in the tracks. Sure ones choose first, or else start one."""
        rows, columns = linear_sum_assignment(
            gain * np.where(sure, 1, 1e-6)[:, None], maximize=True
        )
        index, near = np.full(len(gain), NONE), gain[rows, columns] > 0
        index[rows[near]] = columns[near]
        new = np.zeros((starts := sure & (index == NONE)).sum(), self._tracks.dtype)
        new["number"], new["state"] = self._started + np.arange(len(new)), np.nan
        index[starts] = len(self._tracks) + np.arange(len(new))
        self._tracks, self._started = np.append(self._tracks, new), self._started + len(new)
        return index

    def _correct(self, index: np.ndarray, place: np.ndarray, sure: np.ndarray) -> np.ndarray:
        """[groups] their numbers."""
        tracks, placed = self._tracks[index], np.isfinite(place).all(1)
        state, covariance = tracks["state"], tracks["covariance"]
        first = placed & np.isnan(state[:, 0, 0])
        state[first, 0], state[first, 1], covariance[first] = place[first], 0, np.eye(2)
        gain = covariance[..., :1] / (covariance[:, :1, :1] + self._error**2)
        state[placed] += (gain * (place[:, None] - state[:, :1]))[placed]
        covariance[placed] -= (gain * covariance[:, :1])[placed]
        tracks["seen"][sure], tracks["hits"] = self._now, tracks["hits"] + sure
        self._tracks[index], confirmed = tracks, tracks["hits"] >= self._least_hits
        if self._online:
            return np.where(confirmed, tracks["number"], NONE)
        self._confirmed.update(tracks["number"][confirmed].tolist())
        return tracks["number"]
