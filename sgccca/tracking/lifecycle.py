"""Step 3, second half: how tracks begin, gain belief, are cut into pieces, and end.

A track's `existence` is the log-odds that it is a person. It rises with each box, by how likely
the box's score is to stand for a person and not to double another, and falls with time.
"""

import math

import numpy as np

from sgccca.tracking import motion
from sgccca.tracking.matching import SURE_LINK, match_groups, match_leftovers
from sgccca.tracking.records import NONE, ROUNDING, Settings
from sgccca.utils.jit import helper, kernel

TRACK = np.dtype(
    [
        ("number", "i8"),
        ("mean", "f8", 4),
        ("covariance", "f8", (4, 4)),
        ("time", "f8"),  # that the filter stands at
        ("born", "f8"),
        ("last_seen", "f8"),
        ("interval", "f8"),  # between the pictures of the camera that saw it last
        ("existence", "f8"),
        ("parent", "i8"),  # the place of a track that this one has turned out to be part of
        ("piece", "i8"),
        ("piece_start", "f8"),
        ("faint", "?"),  # whether the piece has only faint boxes
        ("continuity", "f8"),  # of the piece with the one before
        ("least_margin", "f8"),  # of its matches since the piece began
    ],
    align=True,
)

COUNTS = np.dtype(
    [
        ("tracks", "i8"),  # that have been started
        ("pieces", "i8"),
        ("arrivals", "f8"),  # tracks that were confirmed lately, and in how many seconds
        ("seconds", "f8"),
    ]
)

FAINT = 0.5  # a box whose `real` is below this cannot start a track
_SURE = 8.0  # log-odds of existence, beyond which evidence is not counted
_MOST_VIEWS = 3.0  # that count towards existence
_INSTANT = 0.075, 0.3  # seconds: the least and the most for which one instant counts
_UNCONFIRMED_ABSENCE = 0.6  # seconds after which a track ends that may be false
_MEMORY = 120.0  # seconds over which arrivals are counted
_USUAL_ARRIVALS = 0.5  # a second
_PIECE = 0.5, 2.0  # seconds: the shortest and the longest
# The number and the share of its boxes that are doubles, above which a track is another's twin.
_TWIN = 1.7, 0.7
_DOUBLE = 0.5, 0.8  # the overlaps between which a box turns from a neighbour into a double


@kernel
def follow(
    boxes: np.ndarray,
    start: int,
    stop: int,
    open_from: int,
    tracks: np.ndarray,
    totals: np.ndarray,
    settings: Settings,
) -> np.ndarray:
    """Give tracks to the whole instants from `boxes[start]` to `stop`; returns those that live.

    Boxes from `open_from` on may be corrected in hindsight. `totals` is one `COUNTS` record.
    """
    counts = totals[0]
    while start < stop:
        end, now = start, boxes[start]["time"]
        while end < stop and boxes[end]["frame"] == boxes[start]["frame"]:
            end += 1
        scene, room, alive = boxes[start:end], np.empty(len(tracks) + end - start, TRACK), 0
        elapsed = now - tracks[0]["time"] if len(tracks) else np.inf
        for k in range(len(tracks)):
            patience = max(_UNCONFIRMED_ABSENCE, 2.5 * tracks[k]["interval"], elapsed)
            patience = np.inf if tracks[k]["existence"] > 0 else patience
            recent = now - tracks[k]["last_seen"] <= min(patience, settings.max_absence) + ROUNDING
            if recent and tracks[k]["existence"] > settings.termination:
                room[alive] = tracks[k]
                motion.predict(room[alive]["mean"], room[alive]["covariance"], elapsed, settings)
                room[alive]["time"] = now
                alive += 1
        earlier = _earlier_tracks(boxes, start, end, room[:alive])
        owner = match_groups(
            scene, room[:alive], earlier, _birth_cost(counts, elapsed, settings), settings
        )
        match_leftovers(scene, room[:alive], earlier, owner, settings)
        tracks = room[: _begin(scene, room, alive, owner, counts, settings)]
        _update(scene, tracks, owner, counts, settings)
        _note_usual_tracks(boxes, start, end, settings)
        for track in tracks[:alive]:
            if track["parent"] != NONE and track["last_seen"] < now:
                _hand_over(boxes[open_from:start], track, tracks[track["parent"]]["number"])
                track["existence"] = min(track["existence"], 0.0)
        start = end
    return tracks


@helper
def _earlier_tracks(boxes: np.ndarray, start: int, end: int, tracks: np.ndarray) -> np.ndarray:
    """[boxes, 2] the places in `tracks` of each predecessor's track and of its usual track."""
    earlier = np.full((end - start, 2), NONE)
    for box in range(start, end):
        if 0 < boxes[box]["previous"] <= box:
            old = boxes[box - boxes[box]["previous"]]
            for k in range(len(tracks)):
                if tracks[k]["number"] == old["track"]:
                    earlier[box - start, 0] = k
                if tracks[k]["number"] == old["usual_track"]:
                    earlier[box - start, 1] = k
            if earlier[box - start, 1] == NONE:
                earlier[box - start, 1] = earlier[box - start, 0]
    return earlier


@helper
def _note_usual_tracks(boxes: np.ndarray, start: int, end: int, settings: Settings) -> None:
    """A running majority vote along each chain of sure links (Boyer and Moore 1991)."""
    for box in range(start, end):
        new, back = boxes[box], boxes[box]["previous"]
        new["usual_track"], new["lead"] = new["track"], 0.0
        if 0 < back <= box and new["strength"] > SURE_LINK:
            old = boxes[box - back]
            agrees = 1 if new["track"] == old["usual_track"] else -1
            lead = min(old["lead"] + agrees * (new["time"] - old["time"]), settings.usual_seconds)
            if lead > 0 and old["usual_track"] != NONE:
                new["usual_track"], new["lead"] = old["usual_track"], lead


@helper
def _birth_cost(counts: np.void, elapsed: float, settings: Settings) -> float:
    """Where few people arrive, a group is more likely someone known, even away from their track."""
    if elapsed < np.inf:
        kept = math.exp(-elapsed / _MEMORY)
        counts["arrivals"] *= kept
        counts["seconds"] = kept * counts["seconds"] + elapsed
    usual = (_USUAL_ARRIVALS * counts["seconds"] + 1) / (counts["arrivals"] + 1)
    return settings.birth_cost * min(max(math.log(usual), -1.0), 2.5)


@helper
def _begin(
    scene: np.ndarray,
    tracks: np.ndarray,
    count: int,
    owner: np.ndarray,
    counts: np.void,
    settings: Settings,
) -> int:
    """A track for each group that is left with a box that is neither faint nor a double."""
    for i in range(len(scene)):
        if owner[i] == NONE and scene[i]["real"] * (1 - _doubled(scene, i, owner)) >= FAINT:
            track = tracks[count]
            track["number"], track["piece"] = counts["tracks"], counts["pieces"]
            counts["tracks"] += 1
            counts["pieces"] += 1
            motion.begin(track["mean"], track["covariance"], settings)
            track["time"] = track["born"] = track["piece_start"] = scene[i]["time"]
            track["last_seen"], track["existence"] = -np.inf, settings.birth
            track["continuity"], track["least_margin"], track["faint"] = -np.inf, np.inf, False
            for j in range(len(scene)):
                if owner[j] == NONE and scene[j]["group"] == scene[i]["group"]:
                    owner[j] = count
            count += 1
    return count


@helper
def _doubled(scene: np.ndarray, i: int, owner: np.ndarray) -> float:
    """From 0 to 1: how surely box i repeats a box of its picture that a better track has."""
    a, most = scene[i]["corners"], 0.0
    for step in (-1, 1):
        j = i + step
        while 0 <= j < len(scene) and scene[j]["camera"] == scene[i]["camera"]:
            if owner[j] != NONE:
                b = scene[j]["corners"]
                across, down = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
                if across > 0 and down > 0 and _outranks(owner[j], owner[i], owner):
                    areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
                    most = max(most, across * down / (areas - across * down))
            j += step
    return min(max((most - _DOUBLE[0]) / (_DOUBLE[1] - _DOUBLE[0]), 0.0), 1.0)


@helper
def _outranks(track: int, other: int, owner: np.ndarray) -> bool:
    """Whether it has more boxes at this instant, or as many and is older."""
    lead = 0
    for k in owner:
        lead += (k == track) - (k == other)
    return other == NONE or lead > 0 or (lead == 0 and track < other)


@helper
def _update(
    scene: np.ndarray,
    tracks: np.ndarray,
    owner: np.ndarray,
    counts: np.void,
    settings: Settings,
) -> None:
    """Take the instant into the tracks' filters, existence and pieces, and note it in the boxes."""
    information, support = np.zeros((len(tracks), 5)), np.zeros(len(tracks))
    views, covering_cameras = np.zeros(len(tracks), np.int64), np.zeros(len(tracks), np.int64)
    real, doubles = np.zeros(len(tracks)), np.zeros(len(tracks))
    for i in range(len(scene)):
        k = owner[i]
        if k != NONE:
            for term in range(5):
                information[k, term] += scene[i]["information"][term] * scene[i]["real"]
            views[k] += 1
            real[k] += scene[i]["real"]
            doubled = _doubled(scene, i, owner)
            support[k] += scene[i]["real"] * (1 - doubled)
            doubles[k] += doubled
            covering_cameras[k] = scene[i]["covering_cameras"]
            tracks[k]["interval"] = scene[i]["interval"]
    for k in range(len(tracks)):
        track = tracks[k]
        if views[k] == 0:
            continue
        seen = motion.measurement(information[k], settings.jitter)
        absence, track["last_seen"] = track["time"] - track["last_seen"], track["time"]
        motion.update(track["mean"], track["covariance"], seen, absence, settings)
        change = settings.box_gain * min(support[k], _MOST_VIEWS)
        if absence < np.inf:
            # Someone who is known may hide behind another, and only faint boxes then count against.
            if track["existence"] > 0:
                change = max(change, min(settings.box_gain * real[k], settings.box_gain))
            missed_by = min(covering_cameras[k], _MOST_VIEWS) if views[k] == 1 else 0.0
            change -= settings.time_cost + settings.unseen_cost * missed_by
            if track["existence"] <= 0:
                change -= settings.miss_cost * max(absence / track["interval"] - 1, 0.0)
            change *= (
                min(max(min(absence, track["interval"]), _INSTANT[0]), _INSTANT[1]) / _INSTANT[1]
            )
        # One person can hide another in one view, or in a few of many, but not in nearly all.
        if doubles[k] > max(_TWIN[0], _TWIN[1] * views[k]):
            change = min(change, -track["existence"])
        arrives = track["existence"] <= 0 < track["existence"] + change
        counts["arrivals"] += arrives and counts["seconds"] > 0
        track["existence"] = min(track["existence"] + change, _SURE)
        _cut(track, tracks, views[k] == 1 and real[k] < FAINT, counts, settings)
    for i in range(len(scene)):
        box = scene[i]
        box["track"] = box["piece"] = NONE
        if owner[i] != NONE:
            track = tracks[owner[i]]
            box["track"], box["piece"] = track["number"], track["piece"]
            box["continuity"], box["existence"] = track["continuity"], track["existence"]
            box["faint"] = track["faint"]
            known = motion.is_known(track["covariance"][0, 0], track["covariance"][1, 1])
            for axis in range(2):
                box["position"][axis] = track["mean"][axis] if known else np.nan


@helper
def _cut(
    track: np.void, tracks: np.ndarray, faint: bool, counts: np.void, settings: Settings
) -> None:
    """Begin a new piece soon after a swap was possible, and at the latest after `_PIECE[1]`."""
    x, y = track["mean"][0], track["mean"][1]
    for other in tracks:
        near = math.hypot(other["mean"][0] - x, other["mean"][1] - y) < settings.close
        if near and other["number"] != track["number"] and other["existence"] > 0:
            track["least_margin"] = min(track["least_margin"], settings.close_continuity)
    ambiguous = track["least_margin"] < settings.least_margin
    due = track["time"] - track["piece_start"] >= _PIECE[0 if ambiguous else 1] - ROUNDING
    if due or faint != track["faint"]:
        track["piece"] = counts["pieces"]
        counts["pieces"] += 1
        track["piece_start"], track["faint"] = track["time"], faint
        track["continuity"] = track["least_margin"] if ambiguous else np.inf
        track["least_margin"] = np.inf


@helper
def _hand_over(boxes: np.ndarray, split_off: np.void, parent: int) -> None:
    """Give the parent a split-off track's earlier boxes, in the pictures that it lacks."""
    stop = len(boxes)
    while stop and boxes[stop - 1]["time"] >= split_off["born"]:
        start, kin = stop, NONE
        while start and boxes[start - 1]["frame"] == boxes[stop - 1]["frame"]:
            start -= 1
            kin = start if boxes[start]["track"] == parent else kin
        for box in boxes[start:stop]:
            if box["track"] == split_off["number"]:
                free = kin != NONE
                for other in boxes[start:stop]:
                    free &= other["track"] != parent or other["camera"] != box["camera"]
                box["track"] = parent if free else NONE
                box["piece"] = boxes[kin]["piece"] if free else NONE
                if free:
                    box["continuity"], box["faint"] = boxes[kin]["continuity"], boxes[kin]["faint"]
        stop = start


def regroup(boxes: np.ndarray) -> None:
    """In whole instants, make a track's boxes one group, which is as sure as its least sure box."""
    frame, track = np.ascontiguousarray(boxes["frame"]), boxes["track"]
    instant = frame.searchsorted(frame)
    label = np.where(track != NONE, track + len(boxes), boxes["group"])
    _, first, group = np.unique(instant * (label.max() + 1) + label, True, True)
    confidence = np.full(len(first), np.inf, np.float32)
    np.minimum.at(confidence, group, boxes["confidence"])
    boxes["group"], boxes["confidence"] = first[group] - instant, confidence[group]


def transform(tracks: np.ndarray, homography: np.ndarray) -> None:
    """Move the tracks into another ground frame."""
    place, velocity = tracks["mean"][:, :2], tracks["mean"][:, 2:]
    ahead = np.stack([place, place + velocity]) @ homography[:, :2].T + homography[:, 2]
    with np.errstate(all="ignore"):
        place, ahead = np.nan_to_num(ahead[..., :2] / ahead[..., 2:], posinf=0, neginf=0)
    tracks["mean"] = np.column_stack([place, ahead - place])
