"""Ranks the methods on one test set by their answers, and finds where other metrics disagree."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

from sgccca.metrics.names import HEADLINES, LOWER_IS_BETTER
from sgccca.report.comparison import deciding_metric, difference
from sgccca.report.study import Group, gather

_COLUMNS = {
    "answer": ("cluster_acc", "ari", "v_measure", "group_f1", "scene_accuracy"),
    "pair scores": ("acc", "ipaa100", "ap", "fpr95"),
    "tracks": ("idf1", "hota"),
}


@dataclass(frozen=True)
class Disagreement:
    """`first` beats `second` on `first_metric`, and loses to it on `second_metric`."""

    first: Group
    second: Group
    first_metric: str
    second_metric: str
    beyond_chance: bool  # both differences are


class Leaderboard:
    """One row for each group of seeds, in order of `metric`."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self.metric = deciding_metric(groups)
        self.bands = {
            band: shown
            for band, keys in _COLUMNS.items()
            if (shown := [key for key in keys if any(group.values(key) for group in groups)])
        }
        self.columns = [key for keys in self.bands.values() for key in keys]
        self._merit = {
            (group, key): -summary.mean if key in LOWER_IS_BETTER else summary.mean
            for group in groups
            for key in self.columns
            if (summary := group.summary(key))
        }
        self.verdict = cache(self._verdict)
        order = [self.metric, *self.columns]
        self.groups = sorted(groups, key=lambda g: [-self._merit.get((g, k), -1) for k in order])
        found = [one for pair in combinations(self.groups, 2) if (one := self._disagreement(*pair))]
        self.disagreements = sorted(found, key=lambda one: not one.beyond_chance)

    def rank(self, group: Group, key: str) -> int:
        """From 1; equal values share a rank."""
        return 1 + sum(self._beats(other, group, key) for other in self.groups)

    def reversal(self, group: Group, key: str) -> str:
        """Whether this column and `metric` order it differently: "clear", "slight" or ""."""
        found = [
            self._clear(first, second, self.metric) and self._clear(second, first, key)
            for other in self.groups
            for first, second in ((group, other), (other, group))
            if self._beats(first, second, self.metric) and self._beats(second, first, key)
        ]
        return "clear" if any(found) else "slight" if found else ""

    def rivals(self) -> dict[str, list[Group]]:
        """The other rows, by the verdict on the leader against each."""
        leader, *others = self.groups
        return gather(others, lambda other: self.verdict(leader, other, self.metric))

    def _verdict(self, ahead: Group, behind: Group, key: str) -> str:
        if not self._beats(ahead, behind, key):
            return "unclear"
        return difference([(behind, ahead)], key)["verdict"]

    def _clear(self, ahead: Group, behind: Group, key: str) -> bool:
        return self.verdict(ahead, behind, key) == "better"

    def _beats(self, first: Group, second: Group, key: str) -> bool:
        ahead, behind = self._merit.get((first, key)), self._merit.get((second, key))
        return ahead is not None and behind is not None and ahead > behind + 1e-9

    def _disagreement(self, first: Group, second: Group) -> Disagreement | None:
        """The best attested way in which two columns order these rows differently, if any."""

        def best(ahead: Group, behind: Group) -> str | None:
            won = [key for key in self.columns if self._beats(ahead, behind, key)]
            won.sort(key=lambda key: (key != self.metric, key not in HEADLINES.values()))
            clear = (key for key in won if self._clear(ahead, behind, key))
            return next(clear, won[0]) if won else None

        if not (lost := best(second, first)) or not (won := best(first, second)):
            return None
        clear = self._clear(first, second, won) and self._clear(second, first, lost)
        return Disagreement(first, second, won, lost, clear)
