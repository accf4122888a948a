"""Step 3: which track each group of boxes continues, which groups start one, and which end.

A group's gain for a track adds the likelihood of its place under the track's Kalman filter and one
vote for each box whose predecessor was the track's. Whole groups are matched first. A box that is
left over may then join a track that lacks its camera, which heals a group that was split.
"""

import math

import numpy as np

from sgccca.tracking import motion
from sgccca.tracking.assignment import assign, margin
from sgccca.tracking.records import NONE, ROUNDING, Settings
from sgccca.utils.jit import helper, kernel

TRACK = np.dtype(
    [
        ("number", "i8"),
        ("mean", "f8", 4),
        ("covariance", "f8", (4, 4)),
        ("time", "f8"),  # that the filter stands at
        ("last_seen", "f8"),
        ("existence", "f8"),  # log-odds that it is a person
        ("piece", "i8"),
        ("piece_start", "f8"),
        ("continuity", "f8"),  # of the piece with the one before
        ("doubt", "f8"),  # the least margin since the piece began
    ],
    align=True,
)

FAINT = 0.5  # a box whose `real` is below this cannot start a track
_SURE = 8.0  # log-odds of existence, beyond which evidence is not counted
_PIECE = 0.5, 2.0  # seconds: the shortest and the longest
_DOUBLE = 0.5, 0.8  # the overlaps between which a box turns from a neighbour into a double


@kernel
def follow(
    boxes: np.ndarray,
    start: int,
    stop: int,
    tracks: np.ndarray,
    numbers: np.ndarray,
    settings: Settings,
) -> np.ndarray:
    """Give tracks to the whole instants from `boxes[start]` to `stop`; returns those that live.

    `numbers` [2] counts the tracks and the pieces that have been started.
    """
    count = len(tracks)
    while start < stop:
        end, now = start, boxes[start]["time"]
        while end < stop and boxes[end]["frame"] == boxes[start]["frame"]:
            end += 1
        room = (
            tracks if count + end - start <= len(tracks) else np.empty(count + end - start, TRACK)
        )
        alive, elapsed = 0, np.inf
        for k in range(count):
            patience = settings.max_absence * (1 if tracks[k]["existence"] > 0 else 0.3)
            elapsed = now - tracks[k]["time"]
            if (
                now - tracks[k]["last_seen"]
                <= max(patience, min(elapsed, settings.max_absence)) + ROUNDING
            ):
                room[alive] = tracks[k]
                motion.predict(room[alive]["mean"], room[alive]["covariance"], elapsed, settings)
                room[alive]["time"] = now
                alive += 1
        tracks, scene = room, boxes[start:end]
        votes = _votes(boxes, start, end, tracks[:alive], settings)
        owner = _match_groups(scene, tracks[:alive], votes, settings)
        _match_leftovers(scene, tracks[:alive], votes, owner, settings)
        count = _start_tracks(scene, tracks, alive, owner, numbers, settings)
        _update(scene, tracks[:count], owner, elapsed, numbers, settings)
        start = end
    return tracks[:count]


@helper
def _votes(
    boxes: np.ndarray, start: int, end: int, tracks: np.ndarray, settings: Settings
) -> np.ndarray:
    """[boxes, tracks] what each box adds to a track's gain, apart from its place."""
    votes = np.empty((end - start, len(tracks)), np.float32)
    for box in range(start, end):
        back = boxes[box]["previous"]
        earlier = boxes[box - back]["track"] if 0 < back <= box else NONE
        for k in range(len(tracks)):
            vote = min(boxes[box]["strength"], settings.vote) * (tracks[k]["number"] == earlier)
            votes[box - start, k] = vote + settings.view_gain * boxes[box]["real"]
    return votes


@helper
def _gain(track: np.void, seen: motion.Measurement, settings: Settings) -> float:
    gain = -settings.absence_cost * (track["time"] - track["last_seen"])
    if track["existence"] <= 0:
        gain -= settings.tentative_cost
    if motion.is_known(max(seen[2], seen[3]), track["covariance"][0, 0]):
        gain += settings.track_gain + motion.log_likelihood(
            track["mean"], track["covariance"], seen
        )
    return gain


@helper
def _match_groups(
    scene: np.ndarray, tracks: np.ndarray, votes: np.ndarray, settings: Settings
) -> np.ndarray:
    """[boxes] each box's place in `tracks`, or NONE."""
    groups, number = 0, np.empty(len(scene), np.int64)
    for i in range(len(scene)):
        number[i] = groups if scene[i]["group"] == i else number[scene[i]["group"]]
        groups += scene[i]["group"] == i
    information, real = np.zeros((groups, 5)), np.zeros(groups)
    gain = np.zeros((groups, len(tracks)))
    for i in range(len(scene)):
        group = number[i]
        real[group] = max(real[group], scene[i]["real"])
        for term in range(5):
            information[group, term] += scene[i]["information"][term]
        for k in range(len(tracks)):
            gain[group, k] += votes[i, k]
    for group in range(groups):
        seen = motion.measurement(information[group], settings)
        for k in range(len(tracks)):
            gain[group, k] += _gain(tracks[k], seen, settings)
            gain[group, k] -= 2 * settings.faint_cost * (1 - real[group])
    match = assign(gain)
    for group in range(groups):
        if match[group] != NONE:
            track = tracks[match[group]]
            track["doubt"] = min(track["doubt"], margin(gain, match, group))
    owner = np.empty(len(scene), np.int64)
    for i in range(len(scene)):
        owner[i] = match[number[i]]
    return owner


@helper
def _match_leftovers(
    scene: np.ndarray, tracks: np.ndarray, votes: np.ndarray, owner: np.ndarray, settings: Settings
) -> None:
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
                    seen = motion.measurement(scene[i]["information"], settings)
                    cost = settings.join_cost + settings.leave_cost * (size[scene[i]["group"]] > 1)
                    cost += 2 * settings.faint_cost * (1 - scene[i]["real"])
                    for k in range(len(tracks)):
                        gain[i - start, k] = votes[i, k] + _gain(tracks[k], seen, settings) - cost
            for i in range(start, stop):
                if owner[i] != NONE:
                    for row in range(len(gain)):
                        gain[row, owner[i]] = 0.0
            for row, k in enumerate(assign(gain)):
                if k != NONE:
                    owner[start + row] = k
        start = stop


@helper
def _start_tracks(
    scene: np.ndarray,
    tracks: np.ndarray,
    count: int,
    owner: np.ndarray,
    numbers: np.ndarray,
    settings: Settings,
) -> int:
    """One for each group that is left with a box that is neither faint nor a double."""
    for i in range(len(scene)):
        if owner[i] == NONE and scene[i]["real"] * (1 - _doubled(scene, i, owner)) >= FAINT:
            track = tracks[count]
            track["number"], track["piece"] = numbers[0], numbers[1]
            numbers[0], numbers[1] = numbers[0] + 1, numbers[1] + 1
            motion.begin(track["mean"], track["covariance"], settings)
            track["time"] = track["piece_start"] = scene[i]["time"]
            track["last_seen"], track["existence"] = -np.inf, settings.birth
            track["continuity"], track["doubt"] = -np.inf, np.inf
            for j in range(len(scene)):
                if owner[j] == NONE and scene[j]["group"] == scene[i]["group"]:
                    owner[j] = count
            count += 1
    return count


@helper
def _doubled(scene: np.ndarray, i: int, owner: np.ndarray) -> float:
    """From 0 to 1: how surely box i repeats a box of its picture that an older track has."""
    a, most = scene[i]["corners"], 0.0
    for j in range(len(scene)):
        older = owner[j] != NONE and (owner[i] == NONE or owner[j] < owner[i])
        if older and scene[j]["camera"] == scene[i]["camera"]:
            b = scene[j]["corners"]
            width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
            if width > 0 and height > 0:
                areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
                most = max(most, width * height / (areas - width * height))
    return min(max((most - _DOUBLE[0]) / (_DOUBLE[1] - _DOUBLE[0]), 0.0), 1.0)


@helper
def _update(
    scene: np.ndarray,
    tracks: np.ndarray,
    owner: np.ndarray,
    elapsed: float,
    numbers: np.ndarray,
    settings: Settings,
) -> None:
    """Take the instant into the tracks' filters, existence and pieces, and note it in the boxes."""
    information, support = np.zeros((len(tracks), 5)), np.zeros(len(tracks))
    views, witnesses = np.zeros(len(tracks), np.int64), np.zeros(len(tracks), np.int64)
    for i in range(len(scene)):
        k = owner[i]
        if k != NONE:
            for term in range(5):
                information[k, term] += scene[i]["information"][term]
            views[k] += 1
            witnesses[k] = scene[i]["witnesses"]
            support[k] += scene[i]["real"] * (1 - _doubled(scene, i, owner))
    novelty = min(max(elapsed / 0.3, 0.25), 1.0)
    for k in range(len(tracks)):
        track = tracks[k]
        if views[k] == 0:
            if track["existence"] <= 0:
                track["existence"] -= novelty * 1.5
            continue
        seen, absence = (
            motion.measurement(information[k], settings),
            track["time"] - track["last_seen"],
        )
        motion.update(track["mean"], track["covariance"], seen, absence, settings)
        track["last_seen"] = track["time"]
        if absence == np.inf:
            track["existence"] += 2 * min(support[k], 3.0)
        else:
            unseen = min(max(witnesses[k] + 1 - views[k], 0), 3) if views[k] == 1 else 0
            change = 2 * min(support[k], 3.0) - settings.upkeep - settings.witness_cost * unseen
            track["existence"] = min(track["existence"] + novelty * change, _SURE)
        _cut(track, tracks, numbers, settings)
    _regroup(scene, owner, len(tracks))
    for i in range(len(scene)):
        box = scene[i]
        box["track"] = box["piece"] = NONE
        if owner[i] != NONE:
            track = tracks[owner[i]]
            box["track"], box["piece"] = track["number"], track["piece"]
            box["continuity"], box["existence"] = track["continuity"], track["existence"]
            known = motion.is_known(track["covariance"][0, 0], track["covariance"][1, 1])
            for axis in range(2):
                box["position"][axis] = track["mean"][axis] if known else np.nan


@helper
def _cut(track: np.void, tracks: np.ndarray, numbers: np.ndarray, settings: Settings) -> None:
    """Begin a new piece soon after a swap was possible, and at the latest after `_PIECE[1]`."""
    for other in tracks:
        apart = math.hypot(other["mean"][0] - track["mean"][0], other["mean"][1] - track["mean"][1])
        if other["number"] != track["number"] and other["existence"] > 0 and apart < settings.close:
            track["doubt"] = min(track["doubt"], settings.close_continuity)
    doubted = track["doubt"] < settings.doubt
    if track["time"] - track["piece_start"] >= _PIECE[0 if doubted else 1] - ROUNDING:
        track["piece"], numbers[1] = numbers[1], numbers[1] + 1
        track["piece_start"], track["continuity"] = (
            track["time"],
            track["doubt"] if doubted else np.inf,
        )
        track["doubt"] = np.inf


@helper
def _regroup(scene: np.ndarray, owner: np.ndarray, tracks: int) -> None:
    """A track's boxes become one group, which is as sure as its least sure box."""
    first = np.full(tracks + len(scene), NONE)
    for i in range(len(scene)):
        label = owner[i] if owner[i] != NONE else tracks + scene[i]["group"]
        if first[label] == NONE:
            first[label] = i
        scene[i]["group"], leader = first[label], scene[first[label]]
        leader["confidence"] = min(leader["confidence"], scene[i]["confidence"])
    for box in scene:
        box["confidence"] = scene[box["group"]]["confidence"]


def transform(tracks: np.ndarray, homography: np.ndarray) -> None:
    """Move the tracks into another ground frame."""
    place, velocity = tracks["mean"][:, :2], tracks["mean"][:, 2:]
    ahead = np.stack([place, place + velocity]) @ homography[:, :2].T + homography[:, 2]
    with np.errstate(all="ignore"):
        place, ahead = np.nan_to_num(ahead[..., :2] / ahead[..., 2:], posinf=0, neginf=0)
    tracks["mean"] = np.column_stack([place, ahead - place])
