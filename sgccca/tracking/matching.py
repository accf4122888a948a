"""Step 3, first half: which track each box of an instant continues.

A group's gain for a track adds the likelihood of its place under the track's Kalman filter, and a
vote for each box whose predecessor was the track's. Whole groups are matched first. A box that is
left over may then join a track that lacks its camera, which heals a group that was split.
"""

import numpy as np

from sgccca.ops.compiled_assignment import assign, margin
from sgccca.tracking import motion
from sgccca.tracking.records import NONE, Settings
from sgccca.utils.jit import helper

SURE_LINK = 2.0  # log-odds
_SEVERAL = -2


@helper
def match_groups(
    scene: np.ndarray,
    tracks: np.ndarray,
    earlier: np.ndarray,
    birth_cost: float,
    settings: Settings,
) -> np.ndarray:
    """[boxes] each box's place in `tracks`, or NONE.

    `earlier` [boxes, 2] is the same for its predecessor, and for its chain's usual track.
    `birth_cost` is the log-odds against a newcomer, beyond the usual.
    """
    groups, group = 0, np.empty(len(scene), np.int64)
    for i in range(len(scene)):
        group[i] = groups if scene[i]["group"] == i else group[scene[i]["group"]]
        groups += scene[i]["group"] == i
    information, real, support = np.zeros((groups, 5)), np.zeros(groups), np.zeros(groups)
    gain = np.zeros((groups, len(tracks)))
    for i in range(len(scene)):
        real[group[i]] = max(real[group[i]], scene[i]["real"])
        support[group[i]] += scene[i]["real"]
        for term in range(5):
            information[group[i], term] += scene[i]["information"][term]
        for k in range(len(tracks)):
            gain[group[i], k] += _vote(scene[i], earlier[i], k, settings)
    for g in range(groups):
        seen = motion.measurement(information[g], settings.jitter)
        for k in range(len(tracks)):
            gain[g, k] += _gain(tracks[k], seen, real[g], settings)
            if tracks[k]["existence"] > 0:
                gain[g, k] += birth_cost * min(max(support[g] - 1, 0.0), 1.0)
    _absorb_split_tracks(scene, tracks, earlier, group, gain, settings)

    match, owner = assign(gain), np.empty(len(scene), np.int64)
    for g in range(groups):
        if match[g] != NONE:
            track = tracks[match[g]]
            track["least_margin"] = min(track["least_margin"], margin(gain, match, g))
    for i in range(len(scene)):
        owner[i] = match[group[i]]
    return owner


@helper
def _absorb_split_tracks(
    scene: np.ndarray,
    tracks: np.ndarray,
    earlier: np.ndarray,
    group: np.ndarray,
    gain: np.ndarray,
    settings: Settings,
) -> None:
    """Where all boxes of a young track and of an older one form one group, the older takes it.

    The young one began when the method split one person's boxes, and would now take their number.
    """
    home = np.full(len(tracks), NONE)  # the one group in which all of a track's boxes go on
    for i in range(len(scene)):
        k = earlier[i, 0]
        if k != NONE and scene[i]["strength"] > SURE_LINK:
            home[k] = group[i] if home[k] == NONE or home[k] == group[i] else _SEVERAL
    for k in range(len(tracks)):
        tracks[k]["parent"] = NONE
        if home[k] >= 0 and tracks[k]["time"] - tracks[k]["born"] < settings.probation:
            for parent in range(k):
                if home[parent] == home[k] and tracks[parent]["existence"] > 0:
                    gain[home[k], parent] = max(gain[home[k], parent], gain[home[k], k])
                    gain[home[k], k], tracks[k]["parent"] = 0.0, parent
                    break


@helper
def match_leftovers(
    scene: np.ndarray,
    tracks: np.ndarray,
    earlier: np.ndarray,
    owner: np.ndarray,
    settings: Settings,
) -> None:
    """Complete `owner`, picture by picture."""
    size = np.zeros(len(scene), np.int64)
    for box in scene:
        size[box["group"]] += 1
    start = 0
    while start < len(scene):
        stop, left = start, 0
        while stop < len(scene) and scene[stop]["camera"] == scene[start]["camera"]:
            stop, left = stop + 1, left + (owner[stop] == NONE)
        if left:
            gain = np.zeros((stop - start, len(tracks)))
            for i in range(start, stop):
                if owner[i] == NONE:
                    seen = motion.measurement(scene[i]["information"], settings.camera_bias)
                    cost = settings.join_cost + settings.leave_cost * (size[scene[i]["group"]] > 1)
                    for k in range(len(tracks)):
                        gain[i - start, k] = _vote(scene[i], earlier[i], k, settings) - cost
                        gain[i - start, k] += _gain(tracks[k], seen, scene[i]["real"], settings)
            for i in range(start, stop):
                if owner[i] != NONE:
                    for row in range(len(gain)):
                        gain[row, owner[i]] = 0.0
            match = assign(gain)
            for i in range(start, stop):
                owner[i] = max(owner[i], match[i - start])
        start = stop


@helper
def _vote(box: np.void, earlier: np.ndarray, track: int, settings: Settings) -> float:
    gain, vote = settings.view_gain * box["real"], min(box["strength"], settings.vote)
    for k, share in ((earlier[0], 1 - settings.usual_share), (earlier[1], settings.usual_share)):
        if k != NONE:
            gain += share * vote * (1.0 if k == track else -settings.dissent)
    return gain


@helper
def _gain(track: np.void, seen: motion.Measurement, real: float, settings: Settings) -> float:
    gain = -settings.faint_cost * (1.0 - real)
    if track["existence"] <= 0:
        gain -= settings.tentative_cost
    gain -= settings.absence_cost * max(track["time"] - track["last_seen"] - track["interval"], 0.0)
    mean, covariance = track["mean"], track["covariance"]
    if motion.is_known(max(seen[2], seen[3]), covariance[0, 0]):
        gain += settings.track_gain + motion.log_likelihood(mean, covariance, seen)
    return gain
