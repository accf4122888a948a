"""Step 4, offline: pieces of tracks are merged into people by their appearance.

The log-odds for merging two clusters of pieces add what their mean cosine says to a prior: the
continuity of the track where one follows the other, and else the odds of someone coming back.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from sgccca.tracking.appearance import LONG_ENOUGH, SimilarityModel
from sgccca.tracking.records import NONE, Settings
from sgccca.utils.arrays import ranges, thinned

PIECE = np.dtype(
    [
        ("number", "i8"),
        ("track", "i8"),
        ("time", "f8", 2),  # of its first and its last box
        ("position", "f8", (2, 2)),  # at those times
        ("faint", "?"),
        ("continuity", "f4"),
        ("existence", "f4"),  # the most that its track had meanwhile
    ]
)

_BLOCK, _REMEMBERED = 1000, 500  # stretches that are compared at once: new ones, and earlier people
_PAIRS, _NEIGHBOURS = (
    20_000,
    16,
)  # from which `SimilarityModel` is learnt: in all, and for each piece
_SLACK, _SPRINT = 2.0, 5.0  # metres and m/s: nobody gets further between two pieces
_CONTINUITY = 0.5, 12.0  # log-odds
_WHOLE_PERSON = 10  # pieces; fewer cannot fully outweigh the track that they were cut from


def relink(pieces: np.ndarray, vectors: np.ndarray, settings: Settings) -> np.ndarray:
    """[pieces] labels, for `PIECE` records with their unit features [pieces, D].

    A faint piece goes with the one before it, and gets NONE if that person is then seen elsewhere.
    """
    start, end = pieces["time"].T
    sure, label = ~pieces["faint"], np.full(len(pieces), NONE)
    by_start = np.flatnonzero(sure)[start[sure].argsort(kind="stable")]
    similarity = _similarity(pieces[by_start], vectors[by_start])
    if similarity.slope == 0:
        return pieces["track"]
    label[by_start] = _merge_stretches(pieces[by_start], vectors[by_start], similarity, settings)

    order = np.lexsort([start, pieces["track"]])
    before = order[np.maximum.accumulate(np.where(sure[order], np.arange(len(order)), 0))]
    label[order] = np.where(pieces["track"][before] == pieces["track"][order], label[before], NONE)
    while True:
        order = np.lexsort([start, label])
        a, b = order[:-1], order[1:]
        clash = (label[a] == label[b]) & (label[a] != NONE) & (start[b] <= end[a])
        if not clash.any():
            return label
        label[np.where(sure[a], b, a)[clash]] = NONE


def _similarity(pieces: np.ndarray, vectors: np.ndarray) -> SimilarityModel:
    """`pieces` are in the order of their first times, here and below."""
    start, end = pieces["time"].T
    after = np.arange(len(pieces)) + 1
    concurrent = ranges(after, (start.searchsorted(end, "right") - after).clip(0, _NEIGHBOURS))
    order = pieces["track"].argsort(kind="stable")
    a, b = (order[ends] for ends in ranges(after, (len(pieces) - after).clip(max=_NEIGHBOURS)))
    soon = (start[b] - end[a] >= LONG_ENOUGH) & (start[b] - end[a] <= 2 * LONG_ENOUGH)
    same = soon & (pieces["track"][a] == pieces["track"][b])

    def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (vectors[thinned(first, _PAIRS)] * vectors[thinned(second, _PAIRS)]).sum(1)

    return SimilarityModel.fit(cosines(a[same], b[same]), cosines(*concurrent))


def _merge_stretches(
    pieces: np.ndarray, vectors: np.ndarray, similarity: SimilarityModel, settings: Settings
) -> np.ndarray:
    """[pieces] labels. A stretch is a run of pieces between which no swap was possible."""
    order = pieces["track"].argsort(kind="stable")
    continues = np.diff(pieces["track"][order], prepend=NONE) == 0
    opens = ~continues | np.isfinite(pieces["continuity"][order])
    rank = order[opens].argsort().argsort()  # stretches are numbered by their first times too
    stretch = np.empty(len(pieces), np.int64)
    stretch[order] = rank[opens.cumsum() - 1]
    stretches = spans(pieces, stretch)
    before = np.full(len(stretches), NONE)  # the stretch that each continues in its track
    before[rank] = np.where(continues[opens], np.roll(rank, 1), NONE)
    continuity = stretches["continuity"].clip(*_CONTINUITY)

    sums, counts = summing(stretch) @ vectors, np.bincount(stretch).astype(np.float32)
    label = np.arange(len(stretches))  # each person's is that of their last stretch so far
    remembered = label[:0]
    for block in np.array_split(label.copy(), len(label) // _BLOCK + 1):
        nodes = np.concatenate([remembered, block])
        graph = _Graph.of(stretches[nodes], sums[nodes], counts[nodes], len(remembered))
        linked = block[(before[block] != NONE) & np.isin(label[before[block]], nodes)]
        ends = nodes.searchsorted(linked), nodes.searchsorted(label[before[linked]])
        graph.links[ends] = graph.links[ends[::-1]] = continuity[linked]
        member = graph.merge(similarity, settings, remnants=False)
        member = graph.merge(similarity, settings, remnants=True)[member]

        latest, merging = nodes[extents(member)[2]], summing(member)
        sums[latest], counts[latest] = merging @ sums[nodes], merging @ counts[nodes]
        renamed = np.arange(len(label))
        renamed[nodes] = latest[member]
        label = renamed[label]
        remembered = np.sort(latest[stretches["time"][latest, 1].argsort()[-_REMEMBERED:]])
    return label[stretch]


@dataclass
class _Graph:
    """[K, K] matrices between clusters, which add up as the clusters merge."""

    cosines: np.ndarray  # summed over pairs of pieces
    links: np.ndarray  # the continuity of one that follows the other in a track
    conflicts: np.ndarray  # positive if they cannot be one person
    counts: np.ndarray  # [K] pieces
    tracks: int  # how many they come from

    @classmethod
    def of(cls, stretches: np.ndarray, sums: np.ndarray, counts: np.ndarray, known: int) -> Self:
        """The first `known` stretches stand for people who have been told apart already."""
        time, position = stretches["time"], stretches["position"] @ [1, 1j]
        gap = time[None, :, 0] - time[:, None, 1]
        too_far = abs(position[None, :, 0] - position[:, None, 1]) > _SLACK + _SPRINT * gap
        other_track = stretches["track"][None] != stretches["track"][:, None]
        follows = (gap > 0) & ~(too_far & other_track)
        conflicts = (~(follows | follows.T)).astype(np.float32)
        conflicts[:known, :known] = 1
        cosines = sums @ sums.T
        return cls(cosines, np.zeros_like(cosines), conflicts, counts, len(set(stretches["track"])))

    def merge(self, similarity: SimilarityModel, settings: Settings, remnants: bool) -> np.ndarray:
        """[K] labels, from merging mutually best clusters while their log-odds are positive.

        With `remnants`, what is left joins its own track again unless it is clearly someone else,
        since people do not appear and vanish in the middle of a track.
        """
        label = np.arange(len(self.counts))
        while True:
            counts = self.counts
            noise = 1 - settings.averaged * (1 - np.add.outer(0.5 / counts, 0.5 / counts))
            gain = similarity(self.cosines / np.outer(counts, counts)) / noise
            if remnants:
                gain *= (np.minimum.outer(counts, counts) / _WHOLE_PERSON).clip(max=1)
                gain += np.where(self.links > 0, self.links + settings.newcomer, -np.inf)
            else:
                gain += np.where(
                    self.links > 0, self.links, -np.log(self.tracks) - settings.newcomer
                )
            gain[self.conflicts > 0] = -np.inf
            cluster, choice = np.arange(len(gain)), gain.argmax(1)
            mutual = (gain[cluster, choice] > 0) & (choice[choice] == cluster)
            if not mutual.any():
                return label
            member = extents(np.where(mutual, np.minimum(cluster, choice), cluster))[3]
            label, merging = member[label], summing(member)
            matrices = self.cosines, self.links, self.conflicts
            self.cosines, self.links, self.conflicts = (merging @ (merging @ m).T for m in matrices)
            self.counts = merging @ counts


def spans(pieces: np.ndarray, label: np.ndarray) -> np.ndarray:
    """One `PIECE` record for each label, which reaches from its first piece to its last."""
    _, first, last, _ = extents(label)
    whole = pieces[first]
    for name in ("time", "position"):
        whole[name][:, 1] = pieces[name][last, 1]
    return whole


def extents(key: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The distinct keys, the first and the last entry of each, and each entry's place in them."""
    keys, first, member = np.unique(key, return_index=True, return_inverse=True)
    last = first.copy()
    np.maximum.at(last, member, np.arange(len(key)))
    return keys, first, last, member


def summing(label: np.ndarray) -> csr_array:
    """[labels, entries] the matrix that sums the entries of each label."""
    ones, entry = np.ones(len(label), np.float32), np.arange(len(label))
    return csr_array((ones, (label, entry)), (label.max(initial=NONE) + 1, len(label)))
