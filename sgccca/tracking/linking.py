"""Tracklets become chains, one for each person.

The filter cuts a tracklet wherever two bodies may have changed places. A link from one tracklet's
tail to another's head is scored in log-odds, by the motion before and after it, by height and by
appearance. The surest links are made first, and the longer chains then know their looks better.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from sgccca.geometry.person import HEIGHT_STD
from sgccca.metrics.tracking import LONGEST_ABSENCE
from sgccca.tracking import motion
from sgccca.tracking.appearance import Appearance, same_source
from sgccca.tracking.bodies.filter import GAP, SURE
from sgccca.tracking.outages import unwatched
from sgccca.tracking.tracklets import summed
from sgccca.utils.arrays import NONE, ranges
from sgccca.utils.jit import kernel

HORIZON = LONGEST_ABSENCE + 0.05  # seconds across which motion can say who is who

_LINK = 9.0  # log-odds against one person's leaving and another's arriving
_DOUBTFUL_LINK = 5.0  # the same where either may be a false track
_FOLLOWED = 2.0  # the least for what the filter has followed without a gap
_MOTION = 0.6  # the weight of its log-likelihood, since the errors of position last
_FILTER = 0.1  # the weight of the filter's own continuity, which overlaps with that
_FASTEST, _NEAR = 6.0, 1.5  # m/s, and metres that need no time
_HEIGHT_NOISE = 0.04  # metres, over one second
_UNLIKE_HEIGHT, _UNLIKE_LOOK = -3.0, -8.0  # the least that each can count; people stoop, or change
_LIKE_HEIGHT = 1.5  # the most, since there is more than one child
_NEW_PERSON = 2.0  # log-odds that someone who arrives has not been seen before
_SPOT, _STAYED = 0.12, 4.0  # metres by which someone who stands may shift, and the gain for that
_STAY = 60.0  # seconds for which someone whom no camera watches remains, on average
_MARGINS = 8.0, 4.0, 2.0, 1.0, 0.0  # that a link needs, round by round
_EXCHANGES = 30  # rounds
_DENSE = 40_000  # pairs up to which a full matrix is matched faster than a sparse one


class Chains:
    """Links among T `TRACKLET` records, which are sorted by body and time.

    Args:
        tracklets: As above.
        looks: [T, D] as `Appearance` has them.
        appearance: It is fitted already.
        gaits: Their usual shares.
        outages: The cameras' `OUTAGE` records.
    """

    def __init__(
        self,
        tracklets: np.ndarray,
        looks: np.ndarray,
        appearance: Appearance,
        gaits: np.ndarray,
        outages: np.ndarray,
    ) -> None:
        self._outages = outages
        self._tracklets, self._appearance, self._gaits = tracklets, appearance, gaits
        self._start, self._end, self._count = tracklets["start"], tracklets["end"], len(tracklets)
        self._tail, self._head = (motion.collapsed(tracklets[end]) for end in ("tail", "head"))
        clear, measured, height = (tracklets[name] for name in ("clear", "measured", "height"))
        height = height - measured * height.sum() / (measured.sum() + 1e-9)
        self._traits = np.column_stack([clear, measured, height, appearance.project(looks, clear)])
        self._goes_on = np.diff(tracklets["body"], append=np.inf) == 0
        sure = self._goes_on & (np.roll(tracklets["continuity"], -1) >= SURE)
        self._successor = np.where(sure, np.arange(self._count) + 1, NONE)

    def solve(self) -> np.ndarray:
        """[T] the number of each tracklet's chain."""
        tails, heads, score = self._neighbours()
        self._join(tails, heads, score)
        for _ in range(_EXCHANGES * (len(tails) > 1)):
            if not self._exchange_tails(tails, heads, score):
                break
        self._join(*self._long_gaps())
        return self._chain()

    def _chain(self) -> np.ndarray:
        return _chains(self._successor)

    def _open_ends(self) -> tuple[np.ndarray, np.ndarray]:
        """[T] whether each one's tail, and its head, is free."""
        taken = np.bincount(self._successor + 1, minlength=self._count + 1)[1:]
        return self._successor == NONE, taken == 0

    def _neighbours(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """[E] the tails and heads that motion could join, in that order, and their scores.

        A tail is free until its body is seen again, and a head has been since its body last was.
        """
        start, end, goes_on, count = self._start, self._end, self._goes_on, self._count
        tails, heads = map(np.flatnonzero, self._open_ends())
        until = np.minimum(np.where(goes_on, np.roll(start, -1), np.inf), end + HORIZON)
        since = np.maximum(np.where(np.roll(goes_on, 1), np.roll(end, 1), -np.inf), start - HORIZON)
        pairs = (
            _within(tails, end, until, heads, start),
            _within(heads, -start, -since, tails, -end)[::-1],
        )
        near = (a[kept] * count + b[kept] for a, b in pairs for kept in [self._reachable(a, b)])
        a, b = np.divmod(np.union1d(*near), count)
        if not len(a):
            return a, b, np.empty(0)

        # Ending and starting cost nothing to what is no person anyway.
        support, total = self._tracklets["support"], self._tracklets["support"].cumsum()
        body = (~goes_on).cumsum() - ~goes_on
        before = total - np.append(0, total[~goes_on])[body]
        after = total[~goes_on][body] - total + support
        after[end[~goes_on][body] > end.max() - 0.5] = np.inf  # it may go on for long
        gain = np.minimum(_LINK, _DOUBTFUL_LINK + np.minimum(before[a], after[b]))
        kept_on = np.maximum(gain, _DOUBTFUL_LINK) + _FILTER * self._tracklets["continuity"][b]
        gain, gap = np.where(goes_on[a] & (b == a + 1), kept_on, gain), start[b] - end[a]
        return a, b, gain + self._moves(a, b) - 2 * np.log1p(gap)

    def _moves(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """[E] what motion says for these links."""
        gap, head = self._start[b] - self._end[a], (self._head[0][b], self._head[1][b])
        return _MOTION * motion.continuation(self._tracklets["tail"][a], gap, *head, self._gaits)

    def _long_gaps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The same for whole chains: someone stayed on the spot, came back, or was not watched.

        An absence lasts only while the cameras that saw either end give pictures.
        """
        chain, tracklets = self._chain(), self._tracklets
        real = np.bincount(chain, tracklets["support"])[chain] > 0
        tails, heads = (np.flatnonzero(ends & real) for ends in self._open_ends())
        a, b = _within(tails, self._end, np.full(self._count, np.inf), heads, self._start)
        reachable = self._reachable(a, b)
        a, b = a[reachable], b[reachable]
        (tail, tail_spread), (head, head_spread) = self._tail, self._head
        spread = tail_spread[a, :2, :2] + head_spread[b, :2, :2] + _SPOT**2 * np.eye(2)
        stayed = motion.log_normal(head[b, :2] - tail[a, :2], spread)
        stayed += np.log(tracklets["tail"]["gait"][a, 0] * tracklets["head"]["gait"][b, 0])
        cameras = tracklets["cameras"][a] | tracklets["cameras"][b]
        out = unwatched(self._outages, cameras, self._end[a], self._start[b])
        absence = self._start[b] - self._end[a] - out
        stayed += _STAYED - np.log1p(absence)
        score = np.logaddexp(stayed, -_NEW_PERSON - np.log(np.bincount(b)[b]))
        if len(e := np.flatnonzero((out > 0) & (absence <= HORIZON))):
            walked = _LINK + self._moves(a[e], b[e]) - 2 * np.log1p(absence[e]) - out[e] / _STAY
            score[e] = np.logaddexp(score[e], walked)
        return a, b, score

    def _reachable(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        step = np.hypot(*(self._head[0][b, :2] - self._tail[0][a, :2]).T)
        return (step < _NEAR + _FASTEST * (self._start[b] - self._end[a])) | self._followed(a, b)

    def _followed(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return self._goes_on[a] & (b == a + 1) & (self._start[b] - self._end[a] <= GAP)

    def _trait_odds(self, traits: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """[E] the log-likelihood ratio that the summed traits `a` and `b` are one person's."""
        measured = traits[:, 1] + 1e-9
        noise = _HEIGHT_NOISE**2 * (0.3 + 0.7 / measured)
        height = same_source(traits[:, 2] / measured, noise, HEIGHT_STD**2, a, b)
        look = self._appearance.same(traits[:, 3:], traits[:, 0], a, b)
        height = np.logaddexp(height.clip(max=_LIKE_HEIGHT), _UNLIKE_HEIGHT)
        return height + np.logaddexp(look, _UNLIKE_LOOK)

    def _total(self, a: np.ndarray, b: np.ndarray, score: np.ndarray) -> np.ndarray:
        """What the filter has followed without a gap yields only to another link."""
        return np.where(self._followed(a, b), np.logaddexp(score, _FOLLOWED), score)

    def _join(self, a: np.ndarray, b: np.ndarray, score: np.ndarray) -> None:
        for least in _MARGINS:
            tails, heads = self._open_ends()
            if not (free := tails[a] & heads[b]).any():
                return
            a, b, score, chain = a[free], b[free], score[free], self._chain()
            traits = summed(self._traits, chain, chain.max() + 1)
            link, margin = matching(
                a, b, self._total(a, b, score + self._trait_odds(traits, chain[a], chain[b]))
            )
            if not len(link):
                return
            self._successor[a[link[margin >= least]]] = b[link[margin >= least]]

    def _exchange_tails(self, a: np.ndarray, b: np.ndarray, score: np.ndarray) -> bool:
        """Judge each link by all that comes before and after it; returns whether any changed."""
        chain, successor, count = self._chain(), self._successor, self._count
        order, before = np.lexsort([self._start, chain]), np.empty_like(self._traits)
        total = summed(self._traits, chain, chain.max() + 1)
        before[order] = self._traits[order].cumsum(0) - (total.cumsum(0) - total)[chain[order]]
        traits = np.vstack([before, total[chain] - before + self._traits])
        traits[:, :2] = traits[:, :2].clip(0)
        score = self._total(a, b, score + self._trait_odds(traits, a, count + b))
        linked = successor[a] == b

        leaving, entering, predecessor = np.zeros(count), np.zeros(count), np.full(count, NONE)
        leaving[a[linked]] = entering[b[linked]] = score[linked]
        predecessor[b[linked]] = a[linked]
        crossed = _looked_up(a * count + b, score, predecessor[b] * count + successor[a])
        crossed = np.where(linked | (successor[a] == NONE), 0.0, crossed.clip(0))
        gain = np.where(linked, -score, score + crossed - leaving[a] - entering[b])
        better = np.flatnonzero((gain > 1) & (linked | (chain[a] != chain[b])))
        touched: set[int] = set()
        for link in better[np.argsort(-gain[better])]:
            tail, head = a[link], b[link]
            if touched.isdisjoint((chain[tail], chain[head])):
                touched.update((chain[tail], chain[head]))
                if predecessor[head] != NONE:
                    successor[predecessor[head]] = successor[tail] if crossed[link] else NONE
                if not linked[link]:
                    successor[tail] = head
        return bool(touched)


@kernel
def _chains(successor: np.ndarray) -> np.ndarray:
    """[T] the number of each one's chain. Chains are numbered in the order of their first index."""
    predecessor, chain = np.full(len(successor), NONE), np.full(len(successor), NONE)
    for n in range(len(successor)):
        if successor[n] != NONE:
            predecessor[successor[n]] = n
    count = 0
    for first in range(len(chain)):
        if chain[first] == NONE:
            for links in (successor, predecessor):
                n = first
                while n != NONE:
                    chain[n], n = count, links[n]
            count += 1
    return chain


def _within(
    rows: np.ndarray, low: np.ndarray, high: np.ndarray, others: np.ndarray, value: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """[E] every pair of one of `rows` and one of `others` with low < value ≤ high."""
    others = others[value[others].argsort()]
    first, stop = (value[others].searchsorted(bound[rows], "right") for bound in (low, high))
    owner, index = ranges(first, (stop - first).clip(0))
    return rows[owner], others[index]


def _looked_up(keys: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The value of each wanted one of the sorted keys, or 0."""
    index = keys.searchsorted(wanted).clip(max=len(keys) - 1)
    return np.where(keys[index] == wanted, values[index], 0.0)


def matching(a: np.ndarray, b: np.ndarray, gain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of the links from `a` to `b` [E] gain most one to one, and their margins.

    A margin is what the total would lose by the best drop, swap or steal that undoes the link.
    """
    good = np.flatnonzero(gain > 0)
    if not len(good):
        return good, np.empty(0)
    good = good[np.lexsort([b[good], a[good]])]
    (rows, a), (columns, b) = (np.unique(end[good], return_inverse=True) for end in (a, b))
    gain, alone, width = gain[good], np.arange(len(rows)), len(columns) + len(rows)
    entries = np.append(a, alone), np.append(b, len(columns) + alone)  # a row may stay unlinked
    weights = np.append(gain + 1, np.ones(len(rows)))
    match: np.ndarray
    if len(rows) * width <= _DENSE:
        matrix = np.full((len(rows), width), -np.inf)
        matrix[entries] = weights
        match = linear_sum_assignment(matrix, maximize=True)[1]
    else:
        match = min_weight_full_bipartite_matching(csr_array((weights, entries)), maximize=True)[1]
    chosen, owner = match[a] == b, np.full(width, NONE)
    row_gain, column_gain, owner[match] = np.zeros(len(rows)), np.zeros(width), alone
    row_gain[a[chosen]] = column_gain[b[chosen]] = gain[chosen]
    crossed = _looked_up(a * width + b, gain, owner[b] * width + match[a])
    loss = (row_gain[a] + column_gain[b] - gain - crossed)[~chosen]
    np.minimum.at(row_gain, a[~chosen], loss)
    np.minimum.at(column_gain, b[~chosen], loss)
    return good[chosen], np.minimum(row_gain[a[chosen]], column_gain[b[chosen]]).clip(0)
