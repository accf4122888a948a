"""Two studies against each other, on each setup that both have and over all of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from sgccca.errors import InputError, require_choice
from sgccca.metrics.names import LABELS
from sgccca.study.groups import Group, deciding_metric, qualifications
from sgccca.study.selection import best_on_validation
from sgccca.study.settings import gather
from sgccca.study.significance import Pair, difference

SIDES = ("first", "second")
_ENOUGH_SEEDS = 3


@dataclass(frozen=True)
class StudyComparison:
    """Two studies, on the test sets that both have."""

    pairs: list[Pair]
    metric: str  # the one that the verdicts are about
    overall: dict[str, dict[str, Any]]  # a `difference` for each metric
    by_setup: list[dict[str, dict[str, Any]]]  # the same for each pair
    left_out: list[Group]  # those whose test set the other study lacks

    @classmethod
    def of(cls, first: Sequence[Group], second: Sequence[Group], metric: str | None) -> Self:
        shared = {g.test_set.setup for g in first} & {g.test_set.setup for g in second}
        for group in (group for group in (*first, *second) if group.test_set.setup in shared):
            for run in group.runs.values():  # before pairing, which needs their fingerprints
                run.require_blocks()
        pairs = _pair_up(first, second)
        groups = [group for pair in pairs for group in pair]
        stored = dict.fromkeys([*LABELS, *groups[0].first.metrics["test"]])
        keys = [key for key in stored if key != "threshold" and all(g.values(key) for g in groups)]
        require_choice("--metric", metric := metric or deciding_metric(groups), keys)
        overall, *by_setup = (
            {key: difference(part, key) for key in keys} for part in [pairs, *([p] for p in pairs)]
        )
        left_out = [group for group in (*first, *second) if group not in groups]
        return cls(pairs, metric, overall, by_setup, left_out)

    def to_json(self) -> dict[str, Any]:
        setups = [
            {"setup": pair[0].setup, "seeds": [list(group.runs) for group in pair]}
            | self._outcome(change)
            for pair, change in zip(self.pairs, self.by_setup, strict=True)
        ]
        about = {"metric": self.metric, "setups": setups, "notes": list(self.notes())}
        return self._outcome(self.overall) | about

    def _outcome(self, change: dict[str, dict[str, Any]]) -> dict[str, Any]:
        sides = {side: {k: found[side] for k, found in change.items()} for side in SIDES}
        return {"verdict": change[self.metric]["verdict"], **sides, "change": change}

    def notes(self) -> Iterator[str]:
        for role, side in zip(SIDES, zip(*self.pairs, strict=True), strict=True):
            seeds = min((len(g.runs) for g in side if g.depends_on_seed), default=_ENOUGH_SEEDS)
            if seeds == 1:
                yield (
                    f"The {role} study has a setup with one seed, so the intervals leave out the "
                    f"luck of its training. Run {_ENOUGH_SEEDS} seeds or more."
                )
            elif seeds < _ENOUGH_SEEDS:
                yield (
                    f"The {role} study has a setup with only {seeds} seeds, so the intervals are "
                    f"rough. Run {_ENOUGH_SEEDS} seeds or more."
                )
        if {"better", "worse"} <= {found[self.metric]["verdict"] for found in self.by_setup}:
            yield "The setups disagree: the second is better on some and worse on others."
        untested = [key for key, found in self.overall.items() if "reason" in found]
        for reason, keys in gather(untested, lambda key: self.overall[key]["reason"]).items():
            yield f"Not tested for {', '.join(LABELS.get(key, key) for key in keys)}: {reason}."
        yield from (f"Setup {g.setup} is left out: only one study has it." for g in self.left_out)
        for key in ("protocol", "pair_protocol"):
            if any(one.settings.get(key) != two.settings.get(key) for one, two in self.pairs):
                yield f"The studies differ in {key}, so one has seen more of the test labels."
        yield from qualifications([group for pair in self.pairs for group in pair])


def one_variant(
    groups: Sequence[Group], wanted: Sequence[str], role: str, select: str | None
) -> list[Group]:
    """The groups that have all the `wanted` KEY=VALUE settings, and are best by `select`."""
    for word in wanted:
        key, _, value = word.partition("=")
        found = sorted({group.settings.get(key, "null") for group in groups})
        if not (groups := [g for g in groups if _equal(g.settings.get(key, "null"), value)]):
            fix = f"give KEY=VALUE; its runs have {key}={', '.join(found)}"
            raise InputError(f"no run of the {role} study has {word}", fix)
    groups = best_on_validation(groups, select) if select else groups
    variants = gather(groups, lambda group: (group.name, group.settings.get("protocol")))
    if len(variants) > 1 or len({group.test_set for group in groups}) < len(groups):
        names = dict.fromkeys(group.description for group in groups)
        cause = f"the {role} study holds {len(names)} variants ({'; '.join(names)})"
        fix = f"choose one with --{role}-with KEY=VALUE, as in method=sgc, or with --select ari"
        raise InputError(cause, fix)
    return list(groups)


def _equal(stored: str, given: str) -> bool:
    try:
        return stored == given or float(stored) == float(given)
    except ValueError:
        return False


def _pair_up(first: Sequence[Group], second: Sequence[Group]) -> list[Pair]:
    others = {group.test_set: group for group in second}
    pairs = [(group, others[group.test_set]) for group in first if group.test_set in others]
    if not pairs:
        cause = "the studies were not tested on the same scenes and labels"
        raise InputError(cause, "compare studies that share a setup")
    return pairs
