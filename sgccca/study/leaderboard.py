"""Ranks the methods on one test set by their answers, and finds where other metrics disagree."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import Any

from sgccca.metrics.bootstrap import NOT_TESTED
from sgccca.metrics.names import FAMILIES, FAMILY_OF, HEADLINES, LOWER_IS_BETTER
from sgccca.study.groups import Group, deciding_metric
from sgccca.study.settings import gather
from sgccca.study.significance import difference

_COLUMNS = {
    "answer": ("cluster_acc", "ari", "v_measure", "group_f1", "scene_accuracy"),
    "pair scores": ("acc", "ipaa100", "ap", "fpr95"),
    "tracks": ("idf1", "hota", "deta", "assa"),
}


@dataclass(frozen=True)
class Disagreement:
    """`first` beats `second` on `first_metric`, and loses to it on `second_metric`."""

    first: Group
    second: Group
    first_metric: str
    second_metric: str
    beyond_chance: bool | None  # whether both differences are; None if one was not tested


@dataclass(frozen=True)
class Reversal:
    """`ahead` beats `behind` on `metric`, though the leaderboard has them the other way round."""

    ahead: Group
    behind: Group
    metric: str
    lead: dict[str, Any]  # the `difference` on that metric
    beyond_chance: bool | None  # whether both orders are; None if one was not tested


@dataclass(frozen=True)
class FamilyOrder:
    """What one family of metrics makes of the rows."""

    metrics: list[str]
    leaders: list[Group]  # on the first of those; several if they are level
    reversals: list[Reversal]  # for each pair of rows the best attested, and those first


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
        self.lead = cache(self._test_lead)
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

    def leads(self) -> dict[Group, dict[str, Any]]:
        """The leader's `difference` from each other row."""
        leader, *others = self.groups
        return {other: self.lead(leader, other, self.metric) for other in others}

    def by_family(self) -> dict[str, FamilyOrder]:
        """For each family that has a column."""
        columns, orders = gather(self.columns, FAMILY_OF.__getitem__), {}
        for family in (family for family in FAMILIES if family in columns):
            keys = sorted(columns[family], key=lambda key: key != HEADLINES[family])
            leaders = [g for g in self.groups if g.values(keys[0]) and self.rank(g, keys[0]) == 1]
            found = filter(
                None, (self._reversal(*pair, keys) for pair in combinations(self.groups, 2))
            )
            reversals = sorted(found, key=lambda one: not one.beyond_chance)
            orders[family] = FamilyOrder(keys, leaders, reversals)
        return orders

    @property
    def beyond_chance(self) -> bool | None:
        """Whether the lead over every other row is. None if that turns on a test not made."""
        verdicts = {lead["verdict"] for lead in self.leads().values()}
        if verdicts - {"better", NOT_TESTED}:
            return False
        return True if verdicts == {"better"} else None

    def _test_lead(self, ahead: Group, behind: Group, key: str) -> dict[str, Any]:
        if not (ahead.values(key) and behind.values(key)):
            reason = "a row has no value of it"
            return {"difference": None, "interval": None, "verdict": NOT_TESTED, "reason": reason}
        return difference([(behind, ahead)], key)

    def _clear(self, ahead: Group, behind: Group, key: str) -> bool:
        return self.lead(ahead, behind, key)["verdict"] == "better"

    def _both_clear(self, first: Group, second: Group, won: str, lost: str) -> bool | None:
        leads = self.lead(first, second, won), self.lead(second, first, lost)
        verdicts = {lead["verdict"] for lead in leads}
        return None if NOT_TESTED in verdicts else verdicts == {"better"}

    def _reversal(self, first: Group, second: Group, keys: list[str]) -> Reversal | None:
        lost = [key for key in keys if self._beats(second, first, key)]
        if not (lost and self._beats(first, second, self.metric)):
            return None
        key = next((key for key in lost if self._clear(second, first, key)), lost[0])
        clear = self._both_clear(first, second, self.metric, key)
        return Reversal(second, first, key, self.lead(second, first, key), clear)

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
        return Disagreement(first, second, won, lost, self._both_clear(first, second, won, lost))
