"""The tracking family: IDF1, HOTA with DetA and AssA, MOTA and switches, as in TrackEval.

    IDF1 = 2·IDTP / (true + predicted)             Ristani et al. 2016
    MOTA = 1 − (FN + FP + IDSW) / true             Bernardin and Stiefelhagen 2008
    HOTA = mean over α of √(DetA(α) · AssA(α))     Luiten et al. 2021

A time step is one frame on the ground, and one picture for boxes. Pictures follow each other by
frame, then by camera, and share their identities. So a person whose track changes in all cameras
at once makes one switch, and cameras that disagree about a person make switches in every frame.

All arguments are NumPy arrays in any row order. A negative identity marks a false detection, and
a negative track a detection that the tracker has rejected.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array, eye_array, hstack
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from sgccca.errors import InputError, require_between
from sgccca.geometry.boxes import box_iou
from sgccca.metrics.names import FAMILIES, as_stored

LONGEST_ABSENCE = 2.0  # seconds after which boxes alone cannot tell who has come back
_ALPHAS = np.arange(0.05, 0.99, 0.05)  # HOTA's least similarities of a match
_LEAST_SIMILARITY = 0.5  # of a match, for IDF1 and MOTA
_CONTINUITY = 1000.0  # MOTA keeps the last step's match before it looks at similarity
_EPSILON = float(np.finfo(float).eps)
_MOST_BLOCKS = 20  # of one recording's frames
_GROUPS = 20  # among which the people are shared out

# What is counted. IDTP is `_IDENTITY`; the last two are HOTA's matches and Σ A(c), for each α.
_TRUE, _PREDICTED, _MATCHES, _SWITCHES, _IDENTITY = range(5)
_HOTA, _ASSOCIATION = slice(5, 5 + len(_ALPHAS)), slice(5 + len(_ALPHAS), 5 + 2 * len(_ALPHAS))


@dataclass(frozen=True, eq=False)
class TrackingCounts:
    """What the family is computed from. Add the counts of several recordings to pool them."""

    # [G, 1 + groups, K] the counts, by block of frames and by group of people, so that both can be
    # resampled. The first group has the detections that match nobody.
    cells: np.ndarray = field(default_factory=lambda: np.zeros((0, 1 + _GROUPS, _ASSOCIATION.stop)))
    people: int = 0
    tracks: int = 0

    def __add__(self, other: Self) -> Self:
        cells = np.concatenate([self.cells, other.cells])
        return type(self)(cells, self.people + other.people, self.tracks + other.tracks)

    @property
    def true(self) -> int:
        return int(self.cells[..., _TRUE].sum())

    @property
    def predicted(self) -> int:
        return int(self.cells[..., _PREDICTED].sum())

    @property
    def matches(self) -> int:
        """MOTA's true positives."""
        return int(self.cells[..., _MATCHES].sum())

    @property
    def switches(self) -> int:
        return int(self.cells[..., _SWITCHES].sum())

    @property
    def misses(self) -> int:
        return self.true - self.matches

    @property
    def false_positives(self) -> int:
        return self.predicted - self.matches

    @property
    def totals(self) -> dict[str, int]:
        """What the metrics rest on, by name."""
        names = "people", "tracks", "matches", "misses", "false_positives"
        return {name: getattr(self, name) for name in names}

    @property
    def values(self) -> dict[str, float | None]:
        """The family by name; all None if there is nobody to track."""
        if self.true == 0:
            return dict.fromkeys(FAMILIES["tracking"])
        return as_stored(tracking_metrics(self.cells.sum((0, 1))))


def tracking_metrics(counts: np.ndarray) -> dict[str, np.ndarray]:
    """[...] each metric, from sums [..., K] of `TrackingCounts.cells`."""
    true, predicted = counts[..., _TRUE], counts[..., _PREDICTED]
    found, switches = counts[..., _HOTA], counts[..., _SWITCHES]
    with np.errstate(divide="ignore", invalid="ignore"):  # a resample may hold nobody
        detection = found / ((true + predicted)[..., None] - found)
        association = counts[..., _ASSOCIATION] / found.clip(1)
        return {
            "idf1": 2 * counts[..., _IDENTITY] / (true + predicted),
            "hota": np.sqrt(detection * association).mean(-1),
            "deta": detection.mean(-1),
            "assa": association.mean(-1),
            "mota": (2 * counts[..., _MATCHES] - predicted - switches) / true,
            "id_switches": switches,
        }


def count_labelled_boxes(
    frame: np.ndarray, camera: np.ndarray, identity: np.ndarray, track: np.ndarray
) -> TrackingCounts:
    """For boxes [N] that each have both a true identity and a track.

    A false detection with a track is a false positive, and a person's box without one is a miss.

    >>> frame, camera = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])
    >>> counts = count_labelled_boxes(frame, camera, np.full(4, 7), np.array([1, 1, 1, 2]))
    >>> [round(counts.values[key], 2) for key in ("idf1", "hota", "mota", "id_switches")]
    [0.75, 0.79, 0.75, 1]
    """
    (picture,) = _number_steps([frame, camera])
    true = _Detections.of(picture, frame, identity, "identity")
    predicted = _Detections.of(picture, frame, track, "track")
    _, first, second = np.intersect1d(true.row, predicted.row, True, return_indices=True)
    return _count(_Candidates.of(true, predicted, first, second, np.ones(len(first))))


def count_boxes(
    frame: np.ndarray,
    camera: np.ndarray,
    track: np.ndarray,
    box: np.ndarray,
    *,
    true_frame: np.ndarray,
    true_camera: np.ndarray,
    true_identity: np.ndarray,
    true_box: np.ndarray,
) -> TrackingCounts:
    """For tracked boxes [N, 4] and separate true ones [M, 4], both as x, y, w, h.

    Their similarity is the IoU, so IDF1 and MOTA match from an IoU of 0.5.
    """
    true_picture, picture = _number_steps([true_frame, true_camera], [frame, camera])
    true = _Detections.of(true_picture, true_frame, true_identity, "identity")
    predicted = _Detections.of(picture, frame, track, "track")
    begin, end = (predicted.step.searchsorted(true.step, side) for side in ("left", "right"))
    first = np.repeat(np.arange(len(true)), end - begin)
    second = np.arange(len(first)) + (end - (end - begin).cumsum())[first]
    overlap = box_iou(true_box[true.row[first]], box[predicted.row[second]])
    return _count(_Candidates.of(true, predicted, first, second, overlap))


def count_points(
    frame: np.ndarray,
    track: np.ndarray,
    point: np.ndarray,
    *,
    true_frame: np.ndarray,
    true_identity: np.ndarray,
    true_point: np.ndarray,
    gate: float = 1.0,
) -> TrackingCounts:
    """For tracked points [N, 2] on the ground and true ones [M, 2], one per person and frame.

    Their similarity is 1 − distance / (2·gate), as in TrackEval, so IDF1 and MOTA match within
    the `gate`. A point that is NaN matches nothing.
    """
    require_between("the gate", gate, 1e-9, 1e9)
    true_step, step = _number_steps([true_frame], [frame])
    true = _Detections.of(true_step, true_frame, true_identity, "identity")
    predicted = _Detections.of(step, frame, track, "track")
    places = true_point[true.row], point[predicted.row]
    known = [np.flatnonzero(np.isfinite(place).all(1)) for place in places]
    true_tree, tree = (  # a third axis keeps the frames further apart than any match
        KDTree(np.column_stack([place, 4.0 * gate * side.step])[rows])
        for side, place, rows in zip((true, predicted), places, known, strict=True)
    )
    near = true_tree.sparse_distance_matrix(tree, 2 * gate, output_type="ndarray")
    first, second = known[0][near["i"]], known[1][near["j"]]
    return _count(_Candidates.of(true, predicted, first, second, 1 - near["v"] / (2 * gate)))


def split_after_absence(
    identity: np.ndarray,
    time: np.ndarray,
    absence: float = LONGEST_ABSENCE,
    frame: np.ndarray | None = None,
) -> np.ndarray:
    """[N] identities in which someone is new after over `absence` seconds away from all cameras.

    With the boxes' `frame`, nobody is away between two neighbouring labelled frames if the frames
    between them are not labelled, that is, have only identities below -1.

    >>> split_after_absence(np.array([7, 7, -1, 7]), np.array([0.0, 2.0, 3.0, 4.5]))
    array([ 0,  0, -1,  1])
    """
    require_between("the absence", absence, 0.0)
    order = np.lexsort([time, identity])
    order = order[identity[order] >= 0]
    returned = np.diff(time[order]) > absence + 1e-6  # frame / fps is rounded
    if frame is not None:
        every, labelled = (
            np.diff(np.unique(frames).searchsorted(frame[order]))
            for frames in (frame, frame[identity >= -1])
        )
        returned &= (labelled > 1) | (every == 1)
    visit = np.full(len(identity), -1)
    visit[order] = np.append(0, (returned | (np.diff(identity[order]) != 0)).cumsum())[: len(order)]
    return visit


@dataclass(frozen=True, eq=False)
class _Detections:
    """The true or the predicted side, sorted by time step."""

    row: np.ndarray  # in the caller's arrays
    frame: np.ndarray
    step: np.ndarray
    label: np.ndarray  # the identity or track, numbered from 0

    @classmethod
    def of(cls, step: np.ndarray, frame: np.ndarray, label: np.ndarray, kind: str) -> Self:
        row = np.lexsort([label, step])
        row = row[label[row] >= 0]
        if len(twice := row[1:][(np.diff(step[row]) == 0) & (np.diff(label[row]) == 0)]):
            cause = f"{kind} {label[twice[0]]} is twice in one view of frame {frame[twice[0]]}"
            raise InputError(cause, "keep one of the two, and mark the other with -1")
        return cls(row, frame[row], step[row], np.unique(label[row], return_inverse=True)[1])

    def __len__(self) -> int:
        return len(self.row)

    @cached_property
    def lengths(self) -> np.ndarray:
        """The detections of each label."""
        return np.bincount(self.label)


@dataclass(frozen=True, eq=False)
class _Candidates:
    """[E] the true and predicted detections of one step that are at all similar, in time order."""

    true: _Detections
    predicted: _Detections
    first: np.ndarray  # into `true`
    second: np.ndarray  # into `predicted`
    similarity: np.ndarray
    link: np.ndarray  # into `links`
    links: tuple[np.ndarray, np.ndarray]  # [L] each identity and track that ever meet

    @classmethod
    def of(
        cls,
        true: _Detections,
        predicted: _Detections,
        first: np.ndarray,
        second: np.ndarray,
        similarity: np.ndarray,
    ) -> Self:
        kept = np.flatnonzero(similarity > 0)
        kept = kept[first[kept].argsort(kind="stable")]
        first, second, tracks = first[kept], second[kept], max(len(predicted.lengths), 1)
        key = true.label[first] * tracks + predicted.label[second]
        keys, link = np.unique(key, return_inverse=True)
        return cls(true, predicted, first, second, similarity[kept], link, np.divmod(keys, tracks))

    def per_link(self, pairs: np.ndarray) -> np.ndarray:
        """[L] how many of the given pairs each link has."""
        return np.bincount(self.link[pairs], minlength=len(self.links[0]))

    def match(self, weight: np.ndarray, continuity: float = 0.0) -> np.ndarray:
        """The pairs of each step's maximum-weight matching. A weight of 0 never matches.

        A link that was matched in the step before weighs `continuity` more. Only the steps in
        which two pairs compete for a detection need the Hungarian algorithm.
        """
        pairs = np.flatnonzero(weight > 0)
        first, second, link = self.first[pairs], self.second[pairs], self.link[pairs]
        step, weight, chosen = self.true.step[first], weight[pairs], np.ones(len(pairs), bool)
        contested = np.unique(step[np.bincount(first)[first] + np.bincount(second)[second] > 2])
        # TrackEval passes over steps in which one side is empty.
        steps = np.append(-1, np.intersect1d(self.true.step, self.predicted.step))
        before = steps[steps.searchsorted(contested) - 1]
        bounds = step.searchsorted([before, contested, contested + 1]).T.tolist()
        row = first - self.true.step.searchsorted(step)
        column = second - self.predicted.step.searchsorted(step)
        last_matched = np.full(len(self.links[0]), -1)
        for earlier, begin, end in bounds:
            now = slice(begin, end)
            last_matched[link[earlier:begin][chosen[earlier:begin]]] = begin
            matrix = np.zeros((row[end - 1] + 1, column[now].max() + 1))
            kept = last_matched[link[now]] == begin
            matrix[row[now], column[now]] = weight[now] + continuity * kept
            matrix[linear_sum_assignment(matrix, maximize=True)] = -1
            chosen[now] = matrix[row[now], column[now]] < 0
        return pairs[chosen]


def _count(pairs: _Candidates) -> TrackingCounts:
    true, predicted = pairs.true, pairs.predicted
    frames = np.unique(true.frame)
    blocks = int(np.clip(round(len(frames) ** 0.5), 1, _MOST_BLOCKS))
    starts = frames[np.arange(1, blocks) * len(frames) // blocks]
    # Each detection's cell. A predicted one goes to the person whom HOTA matches it with.
    own, cell = (starts.searchsorted(s.frame, "right") * (1 + _GROUPS) for s in (true, predicted))
    own += 1 + true.label % _GROUPS
    cells = np.zeros((blocks * (1 + _GROUPS), _ASSOCIATION.stop))

    def add(column: int, where: np.ndarray, weight: np.ndarray | None = None) -> None:
        cells[:, column] = np.bincount(where, weight, len(cells))

    if len(pairs.link):
        of_pair, (matched, switched) = own[pairs.first], _clear(pairs)
        add(_MATCHES, of_pair[matched])
        add(_SWITCHES, of_pair[switched])
        add(_IDENTITY, of_pair[_identity_matches(pairs)])
        matched, lengths = _hota_matches(pairs)
        cell[pairs.second[matched]] = of_pair[matched]
        for index, alpha in enumerate(_ALPHAS):
            close = matched[pairs.similarity[matched] >= alpha - _EPSILON]
            shared = pairs.per_link(close)
            association = (shared / (lengths - shared))[pairs.link[close]]
            add(_HOTA.start + index, of_pair[close])
            add(_ASSOCIATION.start + index, of_pair[close], association)
    add(_TRUE, own)
    add(_PREDICTED, cell)
    by_block = cells.reshape(blocks, 1 + _GROUPS, -1)
    return TrackingCounts(by_block, len(true.lengths), len(predicted.lengths))


def _clear(pairs: _Candidates) -> tuple[np.ndarray, np.ndarray]:
    """The matches, and those whose track differs from that of the person's last match."""
    close = pairs.similarity >= _LEAST_SIMILARITY - _EPSILON
    matched = pairs.match(pairs.similarity * close, _CONTINUITY)
    matched = matched[pairs.links[0][pairs.link[matched]].argsort(kind="stable")]
    link = pairs.link[matched]
    return matched, matched[1:][(np.diff(pairs.links[0][link]) == 0) & (np.diff(link) != 0)]


def _identity_matches(pairs: _Candidates) -> np.ndarray:
    """[E] the most close pairs that one track for each identity, and no track twice, can cover."""
    close, identities = pairs.similarity >= _LEAST_SIMILARITY, len(pairs.true.lengths)
    shape = identities, len(pairs.predicted.lengths)
    real = csr_array((pairs.per_link(close) + 1.0, pairs.links), shape)
    weight = csr_array(hstack([real, eye_array(identities)]))  # an identity may go without a track
    track = min_weight_full_bipartite_matching(weight, maximize=True)[1]
    return close & (track[pairs.links[0]] == pairs.links[1])[pairs.link]


def _hota_matches(pairs: _Candidates) -> tuple[np.ndarray, np.ndarray]:
    """The matches at any similarity, and [L] the detections of each link's identity and track."""
    first, second, similarity = pairs.first, pairs.second, pairs.similarity
    rivals = np.bincount(first, similarity)[first] + np.bincount(second, similarity)[second]
    overlap = np.bincount(pairs.link, similarity / (rivals - similarity))
    lengths = pairs.true.lengths[pairs.links[0]] + pairs.predicted.lengths[pairs.links[1]]
    return pairs.match((overlap / (lengths - overlap))[pairs.link] * similarity), lengths


def _number_steps(*sides: list[np.ndarray]) -> list[np.ndarray]:
    """For each side, the rank of each row's keys (frame, then camera) among those of all sides."""
    step = np.zeros((), np.int64)
    for key in zip(*sides, strict=True):
        values, rank = np.unique(np.concatenate(key), return_inverse=True)
        step = step * len(values) + rank
    return np.split(step, np.cumsum([len(side[0]) for side in sides[:-1]], dtype=int))
