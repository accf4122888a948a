"""The plain baseline for tracking: a Kalman filter for each person, on one instant's groups.

Groups are matched to the predicted positions by distance within a gate. A track needs three
instants to count, and ends after two seconds without a group.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from sgccca.metrics.tracking import LONGEST_ABSENCE

_GATE = 1.5  # metres
_ERROR, _ACCELERATION = 0.3, 0.5  # metres, and m²/s³
_LEAST_INSTANTS = 3


@dataclass
class _Track:
    number: int
    state: np.ndarray  # [position and velocity, axis]
    covariance: np.ndarray  # [2, 2], equal for both axes
    last_seen: float


def kalman_tracks(rows: pd.DataFrame, fps: float) -> pd.DataFrame:
    """What `associate` wrote, with `track`."""
    groups = rows.groupby(["frame", "cluster"])[["ground_x", "ground_y"]].first().dropna()
    tracks: list[_Track] = []
    numbers: list[int] = []
    before = 0.0
    for frame, instant in groups.reset_index().groupby("frame"):
        now, places = float(str(frame)) / fps, instant[["ground_x", "ground_y"]].to_numpy()
        dt, before = now - before, now
        step = np.array([[1, dt], [0, 1]])
        noise = _ACCELERATION * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
        tracks = [track for track in tracks if now - track.last_seen <= LONGEST_ABSENCE]
        for track in tracks:
            track.state, track.covariance = (
                step @ track.state,
                step @ track.covariance @ step.T + noise,
            )
        predicted = np.array([track.state[0] for track in tracks]).reshape(-1, 2)
        gain = (_GATE - np.linalg.norm(places[:, None] - predicted, axis=2)).clip(0)
        pairs = zip(*linear_sum_assignment(gain, maximize=True), strict=True)
        matched = {int(row): tracks[column] for row, column in pairs if gain[row, column] > 0}
        for row, place in enumerate(places):
            if row not in matched:
                matched[row] = _Track(len(numbers), np.stack([place, 0 * place]), np.eye(2), now)
                tracks.append(matched[row])
            track = matched[row]
            weight = track.covariance[:, :1] / (track.covariance[0, 0] + _ERROR**2)
            track.state = track.state + weight * (place - track.state[0])
            track.covariance = track.covariance - weight * track.covariance[:1]
            track.last_seen = now
            numbers.append(track.number)
    number = pd.Series(numbers, groups.index, name="track")
    return rows.join(
        number[number.map(number.value_counts()) >= _LEAST_INSTANTS], on=["frame", "cluster"]
    )
