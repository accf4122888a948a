"""Notices ids that are each camera's own tracker's numbers, and so no identities.

Take boxes that surely show one person. If two cameras' tracks keep meeting in such pairs under
different ids, the cameras do not share their ids. Matches by chance do not last, and a wrong
calibration leaves most boxes without one, so neither is taken for this.
"""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from sgccca.core.recording import Recording
from sgccca.core.upright import upright
from sgccca.geometry.projective import foot_points

_SAMPLE_BOXES = 20_000
_SAMPLE_RUNS = 4  # unbroken runs of frames, among which the sample is divided
_NEAR = 1.0  # metres between two views of one person's feet
_CLEARLY_NEARER = 2.0  # than the runner-up; a quarter of the matches by chance are so
_NEIGHBOURS = 24
_LEAST_FRAMES = 3  # in which two tracks meet
_LEAST_MATCHES = 20
_AS_FAR = 0.7  # of the distance between strangers


def by_position(recording: Recording) -> bool:
    """Whether the recording's ids are each camera's own, judged by where the boxes stand."""
    boxes, ground = _on_the_ground(recording)
    if len(boxes) < _LEAST_MATCHES:
        return False
    # As a third coordinate, the frame keeps other instants out of reach.
    reach = _CLEARLY_NEARER * _NEAR
    points = np.column_stack([ground, 2 * reach * pd.factorize(boxes["frame"])[0]])
    found = KDTree(points).query(points, _NEIGHBOURS, distance_upper_bound=reach)
    distance, other = (np.asarray(values) for values in found)
    own, rank = np.nonzero(np.isfinite(distance))  # each box's neighbours, the nearest first
    near = pd.DataFrame({"a": own, "b": other[own, rank], "distance": distance[own, rank]})
    by_view = near.groupby([own, boxes["camera"].to_numpy()[near["b"]]])["distance"]
    runner_up = by_view.shift(-1).fillna(reach)
    near = near[(by_view.cumcount() == 0) & (_CLEARLY_NEARER * near["distance"] < runner_up)]
    mutual = near.merge(near, left_on=["a", "b"], right_on=["b", "a"])
    return _tracks_disagree(boxes, mutual["a_x"].to_numpy(), mutual["b_x"].to_numpy())


def stand_apart(recording: Recording) -> bool:
    """Whether boxes with one id lie about as far apart on the ground as any two of a frame.

    This needs no sure matches, but cannot tell such ids from a calibration that is far out.
    """
    boxes, ground = _on_the_ground(recording)
    place = boxes.assign(at=ground[:, 0] + 1j * ground[:, 1]).sort_values(["frame", "id", "camera"])
    person = place.groupby(["frame", "id"], sort=False)
    one, other = (place[person.cumcount(ascending=up) == 0] for up in (True, False))
    twice = one["camera"].to_numpy() != other["camera"].to_numpy()
    frame, here, there = (c.to_numpy()[twice] for c in (one["frame"], one["at"], other["at"]))
    strangers = abs(here[1:] - there[:-1])[frame[1:] == frame[:-1]]
    if len(strangers) < _LEAST_MATCHES:
        return False
    return bool(np.median(abs(here - there)) > _AS_FAR * np.median(strangers))


def by_cluster(
    frame: np.ndarray, camera: np.ndarray, identity: np.ndarray, cluster: np.ndarray
) -> bool:
    """As `by_position`, from a method's groups. All are [N] integers; a negative id is none."""
    boxes = pd.DataFrame({"frame": frame, "camera": camera, "id": identity, "cluster": cluster})
    boxes = boxes[identity >= 0]
    boxes = boxes[_sampled(boxes["frame"].to_numpy())].reset_index(drop=True)
    alone_in_view = ~boxes.duplicated(["frame", "camera", "cluster"], keep=False)
    members = boxes.loc[alone_in_view, ["frame", "cluster"]].reset_index()
    pairs = members.merge(members, on=["frame", "cluster"])
    return _tracks_disagree(boxes, pairs["index_x"].to_numpy(), pairs["index_y"].to_numpy())


def by_matches(
    frame: np.ndarray, camera: np.ndarray, identity: np.ndarray, pairs: np.ndarray
) -> bool:
    """As `by_position`, from matched `pairs` [2, M] of boxes."""
    boxes = pd.DataFrame({"frame": frame, "camera": camera, "id": identity})
    pairs = pairs[:, (identity[pairs] >= 0).all(0)]
    return _tracks_disagree(boxes, pairs.ravel(), pairs[::-1].ravel())


def _tracks_disagree(boxes: pd.DataFrame, a: np.ndarray, b: np.ndarray) -> bool:
    """For matches (a, b) [M] among rows of frame, camera and id, each listed both ways."""
    camera, identity = boxes["camera"].to_numpy(), boxes["id"].to_numpy()
    moment = np.unique(boxes["frame"], return_inverse=True)[1]
    track = boxes.groupby(["camera", "id"]).ngroup().to_numpy()
    first, last, length = pd.Series(moment).groupby(track).agg(["min", "max", "size"]).to_numpy().T
    a, b = (rows[camera[a] != camera[b]] for rows in (a, b))
    _, one, met = np.unique(track[a] * len(boxes) + track[b], return_index=True, return_counts=True)
    a, b = a[one], b[one]
    s, t = track[a], track[b]
    overlap = np.minimum(last[s], last[t]) - np.maximum(first[s], first[t]) + 1
    chances = np.minimum(overlap, np.minimum(length[s], length[t]))
    pairs = pd.DataFrame({"own": camera[a], "other": camera[b], "met": met})
    differ = identity[a] != identity[b]
    pairs = pairs.assign(differ=met * differ, tracks=differ)
    pairs = pairs[(met >= _LEAST_FRAMES) & (2 * met > chances)]
    links = pairs.groupby(["own", "other"], as_index=False).sum()
    seen = np.bincount(camera)
    links = links[2 * links["met"] > np.minimum(seen[links["own"]], seen[links["other"]])]
    total = links.groupby("own").sum()
    mostly = (2 * total["differ"] > total["met"]) & (total["differ"] >= _LEAST_MATCHES)
    return bool((mostly & (total["tracks"] > 1)).any())


def _on_the_ground(recording: Recording) -> tuple[pd.DataFrame, np.ndarray]:
    """A sample of the boxes that have an id: their frame, camera and id, and [N, 2] metres."""
    recording = recording.at_frames(recording.labelled_frames)
    sample = upright(recording.take(_sampled(recording.table["frame"].to_numpy())))
    assert sample.identity is not None
    ground = sample.rig.to_ground(foot_points(sample.box), sample.camera).numpy()
    boxes = sample.table[["frame", "camera"]].assign(id=sample.identity.numpy())
    usable = (abs(ground) < 1e9).all(1) & (boxes["id"].to_numpy() >= 0)
    return boxes[usable].reset_index(drop=True), ground[usable]


def _sampled(frame: np.ndarray) -> np.ndarray:
    """[N] which boxes lie in a few unbroken runs of frames; all of a short recording."""
    frames = np.unique(frame)
    length = max(len(frames) * _SAMPLE_BOXES // max(len(frame), 1) // _SAMPLE_RUNS, _LEAST_FRAMES)
    if length * _SAMPLE_RUNS >= len(frames):
        return np.ones(len(frame), bool)
    starts = np.linspace(0, len(frames) - length, _SAMPLE_RUNS).astype(int)
    return np.isin(frame, frames[starts[:, None] + np.arange(length)])
