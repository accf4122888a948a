"""Ranks the runs of one test set, and finds where the metric families disagree on the order."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, permutations

from sgccca.io.runs import Run
from sgccca.metrics.bootstrap import paired_difference
from sgccca.metrics.names import HEADLINES


@dataclass(frozen=True)
class Disagreement:
    """`first` beats `second` on `first_metric`, and loses to it on `second_metric`."""

    first: Run
    second: Run
    first_metric: str
    second_metric: str
    beyond_chance: bool  # neither paired interval holds 0


class Leaderboard:
    """Runs in order of ACC. Each family is represented by its headline metric."""

    def __init__(self, runs: Sequence[Run]) -> None:
        keys = ["acc", *HEADLINES.values()]
        self.runs = sorted(runs, key=lambda run: [-(_value(run, key) or 0) for key in keys])
        pairs = combinations(self.runs, 2)
        found = [one for first, second in pairs if (one := _disagreement(first, second))]
        self.disagreements = sorted(found, key=lambda one: not one.beyond_chance)

    def rank(self, run: Run, key: str) -> int | None:
        """From 1; equal values share a rank."""
        if _value(run, key) is None:
            return None
        return 1 + sum(_beats(other, run, key) for other in self.runs)

    def disputed(self, run: Run, key: str) -> bool:
        """Whether this metric and ACC put the run on opposite sides of another run."""
        return any(
            _beats(first, second, key) and _beats(second, first, "acc")
            for other in self.runs
            for first, second in ((run, other), (other, run))
        )

    def mean_change(self, key: str) -> float | None:
        """Fig. 3 of "Ranking vs. Assignment": what the stress test does, averaged over the runs."""
        changes = [run.metrics.get("stress", {}).get("change", {}).get(key) for run in self.runs]
        known = [change["difference"] for change in changes if change]
        return sum(known) / len(known) if known else None


def _value(run: Run, key: str) -> float | None:
    return run.metrics["test"].get(key)


def _beats(first: Run, second: Run, key: str) -> bool:
    ahead, behind = _value(first, key), _value(second, key)
    return ahead is not None and behind is not None and ahead > behind + 1e-9


def _disagreement(first: Run, second: Run) -> Disagreement | None:
    """The best attested way in which two families order these runs differently, if any."""
    opposed = [
        (won, lost)
        for won, lost in permutations(HEADLINES.values(), 2)
        if _beats(first, second, won) and _beats(second, first, lost)
    ]
    if not opposed:
        return None
    clear = set()
    if first.blocks and second.blocks and first.blocks.pairs_with(second.blocks):
        change = paired_difference(first.blocks, second.blocks, HEADLINES.values())
        clear = {key for key, found in change.items() if found["verdict"] != "unclear"}
    won, lost = max(opposed, key=lambda keys: (clear.issuperset(keys), "acc" in keys))
    return Disagreement(first, second, won, lost, clear.issuperset((won, lost)))
