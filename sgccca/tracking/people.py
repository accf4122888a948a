"""Offline: which tracks are people, and which of their pieces show the same one."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.special import expit

from sgccca.core.batch import Batch
from sgccca.tracking.appearance import LONG_ENOUGH, Centring, Likeness, unit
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
_PAIRS = 20_000  # from which `Likeness` is learnt
_SLACK, _SPRINT = 2.0, 5.0  # metres and m/s: nobody gets further between two pieces
_CONTINUITY = 0.5, 12.0  # log-odds


class People:
    """Gathers what `Follower` decides. Its memory grows with the pieces, not with the boxes."""

    def __init__(self, settings: Settings | None = None) -> None:
        self._settings = settings or Settings()
        self._parts, self._features = [np.empty(0, PIECE)], list[torch.Tensor]()
        self._centring = Centring()

    def add(self, batch: Batch, boxes: np.ndarray) -> None:
        tracked = np.flatnonzero(boxes["piece"] != NONE)
        piece = boxes["piece"][tracked]
        number, first, last, member = _extents(piece)
        parts, ends = np.empty(len(number), PIECE), tracked[np.column_stack([first, last])]
        parts["number"], parts["existence"] = number, -np.inf
        parts["time"], parts["position"] = boxes["time"][ends], boxes["position"][ends]
        for name in ("track", "faint", "continuity"):
            parts[name] = boxes[name][ends[:, 0]]
        np.maximum.at(parts["existence"], member, boxes["existence"][tracked])
        self._parts.append(parts)
        if batch.embedding is not None:
            weighted = self._centring(batch) * torch.from_numpy(boxes["real"].copy())[:, None]
            sums = torch.zeros(len(number), weighted.shape[1])
            self._features.append(sums.index_add_(0, torch.from_numpy(member), weighted[tracked]))

    def identify(self) -> tuple[np.ndarray, np.ndarray]:
        """Each piece's person, from 1 in order of arrival or NONE, and each person's existence.

        The first has one more entry, which is NONE, so that NONE may be looked up as a piece.
        """
        parts = np.concatenate(self._parts)
        number, first, last, member = _extents(parts["number"])
        pieces = parts[first]
        for name in ("time", "position"):
            pieces[name][:, 1] = parts[name][last, 1]
        np.maximum.at(pieces["existence"], member, parts["existence"])

        # A track is a person up to the last piece in which that was clear.
        clear = pieces["existence"] >= self._settings.offline_existence
        until = np.full(pieces["track"].max(initial=0) + 1, NONE)
        np.maximum.at(until, pieces["track"][clear], number[clear])
        kept = np.flatnonzero(number <= until[pieces["track"]])
        label = pieces["track"][kept]
        if self._features and len(kept):
            vectors = unit((_merging(member) @ torch.cat(self._features).numpy())[kept])
            label = _relink_firm(pieces[kept], vectors, self._settings)
            kept, label = kept[label != NONE], label[label != NONE]

        _, arrival, _, label = _extents(label)
        person = np.full(number.max(initial=NONE) + 2, NONE)
        person[number[kept]] = arrival.argsort().argsort()[label] + 1
        existence = np.full(len(arrival) + 1, -np.inf)
        np.maximum.at(existence, person[number[kept]], pieces["existence"][kept])
        return person, expit(existence)


def _extents(key: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The distinct keys, the first and the last entry of each, and each entry's place in them."""
    keys, first, member = np.unique(key, return_index=True, return_inverse=True)
    last = first.copy()
    np.maximum.at(last, member, np.arange(len(key)))
    return keys, first, last, member


def _merging(label: np.ndarray) -> csr_array:
    """[labels, entries] the matrix that sums the entries of each label."""
    ones, entry = np.ones(len(label), np.float32), np.arange(len(label))
    return csr_array((ones, (label, entry)), (label.max(initial=NONE) + 1, len(label)))


def _likeness(pieces: np.ndarray, vectors: np.ndarray) -> Likeness:
    """`pieces` are in the order of their first times."""
    start, end = pieces["time"].T
    after = np.arange(len(pieces)) + 1
    different = ranges(after, (start.searchsorted(end, "right") - after).clip(0, 20))
    order = np.lexsort([start, pieces["track"]])
    a, b = (order[ends] for ends in ranges(after, (len(pieces) - after).clip(max=12)))
    soon = (start[b] - end[a] >= LONG_ENOUGH) & (start[b] - end[a] <= 2 * LONG_ENOUGH)
    same = soon & (pieces["track"][a] == pieces["track"][b])

    def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (vectors[thinned(first, _PAIRS)] * vectors[thinned(second, _PAIRS)]).sum(1)

    return Likeness.fit(cosines(a[same], b[same]), cosines(*different))


def _relink_firm(pieces: np.ndarray, vectors: np.ndarray, settings: Settings) -> np.ndarray:
    """A faint piece goes with the one before it, unless that person is then seen elsewhere."""
    firm, label = ~pieces["faint"], np.full(len(pieces), NONE)
    if firm.any():
        label[firm] = _relink(pieces[firm], vectors[firm], settings)
    start, end = pieces["time"].T
    order = np.lexsort([start, pieces["track"]])
    before = order[np.maximum.accumulate(np.where(firm[order], np.arange(len(order)), 0))]
    label[order] = np.where(pieces["track"][before] == pieces["track"][order], label[before], NONE)
    while True:
        order = np.lexsort([start, label])
        a, b = order[:-1], order[1:]
        clash = (label[a] == label[b]) & (label[a] != NONE) & (start[b] <= end[a])
        if not clash.any():
            return label
        label[np.where(firm[a], b, a)[clash]] = NONE


def _relink(pieces: np.ndarray, vectors: np.ndarray, settings: Settings) -> np.ndarray:
    """[pieces] labels. Tracks are cut where a swap was possible, and the stretches merged anew."""
    arrival = pieces["time"][:, 0].argsort(kind="stable")
    pieces, vectors = pieces[arrival], vectors[arrival]
    likeness = _likeness(pieces, vectors)
    if likeness.slope == 0:
        return pieces["track"][arrival.argsort()]

    order = pieces["track"].argsort(kind="stable")
    continues = np.diff(pieces["track"][order], prepend=NONE) == 0
    opens = ~continues | np.isfinite(pieces["continuity"][order])
    first = order[opens]
    rank = first.argsort().argsort()  # stretches are numbered by their first times
    stretch = np.empty(len(pieces), np.int64)
    stretch[order] = rank[opens.cumsum() - 1]
    _, first, last, _ = _extents(stretch)
    stretches = pieces[first]
    for name in ("time", "position"):
        stretches[name][:, 1] = pieces[name][last, 1]
    before = np.full(len(first), NONE)  # the stretch that each continues in its track
    before[rank] = np.where(continues[opens], np.roll(rank, 1), NONE)

    sums, counts = _merging(stretch) @ vectors, np.bincount(stretch).astype(np.float32)
    label = np.arange(len(stretches))  # each person's is that of its last stretch so far
    remembered = label[:0]
    for block in np.array_split(label.copy(), len(label) // _BLOCK + 1):
        nodes = np.concatenate([remembered, block])
        graph = _Graph.of(stretches[nodes], sums[nodes], counts[nodes], len(remembered))
        linked = block[before[block] != NONE]
        linked = linked[np.isin(label[before[linked]], nodes)]
        ends = nodes.searchsorted(linked), nodes.searchsorted(label[before[linked]])
        graph.links[ends] = graph.links[ends[::-1]] = stretches["continuity"][linked].clip(
            *_CONTINUITY
        )
        member = graph.merge(likeness, settings)
        latest, merging = nodes[_extents(member)[2]], _merging(member)
        sums[latest], counts[latest] = merging @ sums[nodes], merging @ counts[nodes]
        renamed = np.arange(len(label))
        renamed[nodes] = latest[member]
        label = renamed[label]
        remembered = np.sort(latest[stretches["time"][latest, 1].argsort()[-_REMEMBERED:]])
    return label[stretch][arrival.argsort()]


@dataclass
class _Graph:
    """[K, K] matrices between stretches, which add up as the stretches merge."""

    cosines: np.ndarray  # summed over pairs of pieces
    links: np.ndarray  # the continuity of one that follows the other in a track
    conflicts: np.ndarray  # positive if they cannot be one person
    counts: np.ndarray  # [K] pieces
    crowd: float  # how many tracks they come from

    @classmethod
    def of(
        cls, stretches: np.ndarray, sums: np.ndarray, counts: np.ndarray, earlier: int
    ) -> "_Graph":
        """The first `earlier` stand for people who are known to differ."""
        time, position = stretches["time"], stretches["position"] @ [1, 1j]
        gap = time[None, :, 0] - time[:, None, 1]
        too_far = abs(position[None, :, 0] - position[:, None, 1]) > _SLACK + _SPRINT * gap
        other_track = stretches["track"][None] != stretches["track"][:, None]
        follows = (gap > 0) & ~(too_far & other_track)
        conflicts = ~(follows | follows.T)
        conflicts[:earlier, :earlier] = True
        crowd = len(np.unique(stretches["track"]))
        cosines = sums @ sums.T
        return cls(cosines, np.zeros_like(cosines), conflicts.astype(np.float32), counts, crowd)

    def merge(self, likeness: Likeness, settings: Settings) -> np.ndarray:
        """[K] labels, from merging mutually best clusters while their log-odds are positive."""
        label = np.arange(len(self.counts))
        stranger = -np.log(self.crowd) - settings.newcomer
        while True:
            noise = 1 - settings.averaged * (1 - np.add.outer(*[0.5 / self.counts] * 2))
            gain = likeness(self.cosines / np.outer(self.counts, self.counts)) / noise
            gain += np.where(self.links > 0, self.links, stranger)
            gain[self.conflicts > 0] = -np.inf
            cluster, choice = np.arange(len(gain)), gain.argmax(1)
            mutual = (gain[cluster, choice] > 0) & (choice[choice] == cluster)
            if not mutual.any():
                return label
            member = np.unique(np.where(mutual, np.minimum(cluster, choice), cluster), True, True)[
                2
            ]
            label, merging = member[label], _merging(member)
            self.counts = merging @ self.counts
            self.cosines, self.links, self.conflicts = (
                merging @ (merging @ matrix).T
                for matrix in (self.cosines, self.links, self.conflicts)
            )
