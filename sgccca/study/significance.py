"""Whether one method is better than another, given the luck of both the frames and the seeds.

The difference of two means over seeds has two sources of variance. That of the test frames comes
from the block bootstrap, with the same resamples for every run. That of each side's seeds is
s² / n. Their sum gives a Student interval, with Welch and Satterthwaite's degrees of freedom. What
a seed does to single blocks is in both terms, which errs towards "unclear".

Setups with one test set are resampled together, and other test sets count as independent. If the
setups have different seeds, their standard errors are added in full.
"""

import statistics
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from scipy.special import stdtrit

from sgccca.metrics.bootstrap import CONFIDENCE, FEWEST_BLOCKS, NOT_TESTED, ROUNDING
from sgccca.metrics.names import LOWER_IS_BETTER
from sgccca.study.groups import Group
from sgccca.study.settings import gather

TOO_FEW_SEEDS = "too few seeds"

Pair = tuple[Group, Group]
_Term = tuple[float, int]  # a variance, and its degrees of freedom


class _Untestable(Exception):
    """Says why the frames' variance is unknown."""


def difference(pairs: Sequence[Pair], key: str) -> dict[str, Any]:
    """Second minus first, as a mean over the pairs, each of which shares a test set.

    The `verdict` is "better" or "worse" if the interval leaves out 0, else "unclear". Where only
    the unknown variance of a single seed stands in the way, it is "too few seeds". Without an
    interval it is "not tested", and `reason` says why.
    """
    sides = list(zip(*pairs, strict=True))
    first, second = (statistics.fmean(_mean(group, key) for group in side) for side in sides)
    found = {"first": first, "second": second, "difference": (change := second - first)}
    try:
        terms = list(_frame_terms(pairs, key))
    except _Untestable as reason:
        return found | {"interval": None, "verdict": NOT_TESTED, "reason": str(reason)}
    terms += [term for side in sides for term in _seed_terms(side, key)]
    variance, reach, verdict = sum(part for part, _ in terms), 0.0, "unclear"
    if variance > ROUNDING**2:
        freedom = 1 / sum((part / variance) ** 2 / degrees for part, degrees in terms)
        reach = float(stdtrit(freedom, (1 + CONFIDENCE) / 2)) * variance**0.5
    if abs(change) > reach + ROUNDING:
        verdict = "better" if (change > 0) != (key in LOWER_IS_BETTER) else "worse"
        if any(g.depends_on_seed and len(g.values(key)) < 2 for side in sides for g in side):
            verdict = TOO_FEW_SEEDS
    return found | {"interval": [change - reach, change + reach], "verdict": verdict}


def _mean(group: Group, key: str) -> float:
    return statistics.fmean(group.values(key).values())


def _frame_terms(pairs: Sequence[Pair], key: str) -> Iterator[_Term]:
    """One for each test set, since setups that share one rise and fall together."""
    for sharing in gather(pairs, lambda pair: pair[0].test_set.fingerprint).values():
        total, counts = torch.zeros(()), set()
        for pair in sharing:
            for sign, group in zip((-1, 1), pair, strict=True):
                for seed in (seeds := group.values(key)):
                    if (blocks := group.runs[seed].blocks) is None:
                        raise _Untestable(f"{group.runs[seed].folder} has no intervals")
                    if key not in blocks.resampled:
                        raise _Untestable("the runs stored no sums of it over blocks of frames")
                    total = total + sign * blocks.resampled[key] / len(seeds) / len(pairs)
                    counts.add(len(blocks))
        count, draws = counts.pop(), total[total.isfinite()]
        if counts:
            raise _Untestable("the runs differ in callbacks.intervals.blocks")
        if count < FEWEST_BLOCKS or len(draws) < 2:
            raise _Untestable(f"it has a value on fewer than {FEWEST_BLOCKS} blocks of frames")
        yield float(draws.var()) * count / (count - 1), count - 1


def _seed_terms(side: Sequence[Group], key: str) -> Iterator[_Term]:
    """One seed may be lucky on every setup, as one checkpoint is, so setups count as dependent."""
    values = [group.values(key) for group in side]
    if all(by_seed.keys() == values[0].keys() for by_seed in values):
        means = [statistics.fmean(by_seed[seed] for by_seed in values) for seed in values[0]]
        if len(means) > 1:
            yield statistics.variance(means) / len(means), len(means) - 1
    elif several := [list(by_seed.values()) for by_seed in values if len(by_seed) > 1]:
        # Errors that add up in full are the most that any dependence can do.
        error = sum(statistics.stdev(one) / len(one) ** 0.5 for one in several) / len(side)
        yield error**2, min(map(len, several)) - 1
