"""Whether one method is better than another, given the luck of both the frames and the seeds.

The difference of two means over seeds has two sources of variance. That of the test frames comes
from the block bootstrap, with the same resamples for every run. That of each side's seeds is
s² / n. Their sum gives a Student interval, with Welch and Satterthwaite's degrees of freedom. What
a seed does to single blocks is in both terms, which errs towards "unclear".
"""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from scipy.special import stdtrit

from sgccca.errors import InputError, require_choice, warn
from sgccca.metrics.bootstrap import CONFIDENCE, FEWEST_BLOCKS, ROUNDING
from sgccca.metrics.names import LABELS, LOWER_IS_BETTER
from sgccca.report.study import Group, gather, with_settings
from sgccca.report.text import change_columns, metric_table, variant_table

TOO_FEW_SEEDS = "too few seeds"
_NO_INTERVAL = "unclear, since there is no interval to judge it by."
_ANSWER_METRICS = ("cluster_acc", "ari", "acc", "ap")  # the first that all runs have decides
_ENOUGH_SEEDS = 3
_SIDES = ("first", "second")
_SENTENCES = {
    "better": "the second is better, beyond the luck of frames and seeds.",
    "worse": "the second is worse, beyond the luck of frames and seeds.",
    "unclear": "unclear; the difference may be luck.",
    TOO_FEW_SEEDS: "too few seeds; it is beyond the luck of the frames, but may be a seed's.",
}

Pair = tuple[Group, Group]
_Term = tuple[float, int]  # a variance, and its degrees of freedom


def deciding_metric(groups: Sequence[Group]) -> str:
    """Methods are judged by their answers, which are their clusters."""
    shared = (key for key in _ANSWER_METRICS if all(group.values(key) for group in groups))
    return next(shared, _ANSWER_METRICS[0])


def difference(pairs: Sequence[Pair], key: str) -> dict[str, Any]:
    """Second minus first, as a mean over the pairs, each of which shares a test set.

    The `verdict` is "better" or "worse" if the interval leaves out 0, else "unclear". Where only
    the unknown variance of a single seed stands in the way, it is "too few seeds".
    """
    sides = list(zip(*pairs, strict=True))
    first, second = (statistics.fmean(_mean(group, key) for group in side) for side in sides)
    change, interval, verdict = second - first, None, "unclear"
    if (frames := _frame_terms(pairs, key)) is not None:
        terms = [*frames, *(term for side in sides for term in _seed_terms(side, key))]
        variance, reach = sum(part for part, _ in terms), 0.0
        if variance > ROUNDING**2:
            freedom = 1 / sum((part / variance) ** 2 / degrees for part, degrees in terms)
            reach = float(stdtrit(freedom, (1 + CONFIDENCE) / 2)) * variance**0.5
        interval = [change - reach, change + reach]
        if abs(change) > reach + ROUNDING:
            verdict = "better" if (change > 0) != (key in LOWER_IS_BETTER) else "worse"
            if any(g.depends_on_seed and len(g.values(key)) < 2 for side in sides for g in side):
                verdict = TOO_FEW_SEEDS
    means = {"first": first, "second": second}
    return means | {"difference": change, "interval": interval, "verdict": verdict}


def _mean(group: Group, key: str) -> float:
    return statistics.fmean(group.values(key).values())


def _frame_terms(pairs: Sequence[Pair], key: str) -> list[_Term] | None:
    """One for each test set, since setups that share one rise and fall together."""
    terms = []
    for sharing in gather(pairs, lambda pair: pair[0].test_set.fingerprint).values():
        total, counts = torch.zeros(()), set()
        for pair in sharing:
            for sign, group in zip((-1, 1), pair, strict=True):
                for seed in (seeds := group.values(key)):
                    blocks = group.runs[seed].blocks
                    if blocks is None or key not in blocks.resampled:
                        return None
                    total = total + sign * blocks.resampled[key] / len(seeds) / len(pairs)
                    counts.add(len(blocks))
        count, draws = counts.pop(), total[total.isfinite()]
        if counts or count < FEWEST_BLOCKS or len(draws) < 2:
            return None
        terms.append((float(draws.var()) * count / (count - 1), count - 1))
    return terms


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


@dataclass(frozen=True)
class StudyComparison:
    """Two studies, on the test sets that both have."""

    pairs: list[Pair]
    metric: str  # the one that the verdicts are about
    overall: dict[str, dict[str, Any]]  # a `difference` for each metric
    by_setup: list[dict[str, dict[str, Any]]]  # the same for each pair

    @classmethod
    def of(cls, first: Sequence[Group], second: Sequence[Group], metric: str | None) -> Self:
        pairs = _pair_up(first, second)
        groups = [group for pair in pairs for group in pair]
        for run in (run for group in groups for run in group.runs.values()):
            run.require_blocks()
        stored = dict.fromkeys([*LABELS, *groups[0].first.metrics["test"]])
        keys = [key for key in stored if key != "threshold" and all(g.values(key) for g in groups)]
        require_choice("--metric", metric := metric or deciding_metric(groups), keys)
        overall, *by_setup = (
            {key: difference(part, key) for key in keys} for part in [pairs, *([p] for p in pairs)]
        )
        return cls(pairs, metric, overall, by_setup)

    def to_json(self) -> dict[str, Any]:
        setups = [
            {"setup": pair[0].setup, "seeds": [list(group.runs) for group in pair]}
            | self._outcome(change)
            for pair, change in zip(self.pairs, self.by_setup, strict=True)
        ]
        about = {"metric": self.metric, "setups": setups, "notes": list(self._notes())}
        return self._outcome(self.overall) | about

    def text(self) -> str:
        label, overall = LABELS.get(self.metric, self.metric), self.overall[self.metric]
        rows = {}
        for pair, change in zip(self.pairs, self.by_setup, strict=True):
            row = {title: cells.get(self.metric) for title, cells in _columns(change).items()}
            rows[pair[0].setup] = {"seeds": " and ".join(str(len(g.runs)) for g in pair)} | row
        sentence = _SENTENCES[overall["verdict"]] if overall["interval"] else _NO_INTERVAL
        verdict = f"{label} {overall['difference']:+.4f}: {sentence}"
        parts = [
            f"Means over the seeds and over {', '.join(rows)}:",
            metric_table(_columns(self.overall)),
            f"{label} on each setup:",
            variant_table("setup", rows, list(next(iter(rows.values())))),
            "\n".join([f"Verdict on {verdict}", *self._notes()]),
        ]
        return "\n\n".join(parts)

    def _outcome(self, change: dict[str, dict[str, Any]]) -> dict[str, Any]:
        sides = {side: {k: found[side] for k, found in change.items()} for side in _SIDES}
        return {"verdict": change[self.metric]["verdict"], **sides, "change": change}

    def _notes(self) -> Iterator[str]:
        for role, side in zip(_SIDES, zip(*self.pairs, strict=True), strict=True):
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
        if any(found["interval"] is None for found in self.overall.values()):
            yield (
                f"An interval needs the same {FEWEST_BLOCKS} or more blocks of frames in every "
                "run, and a metric that adds up over them; the tracking metrics do not."
            )


def _columns(change: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    means = {side: {key: found[side] for key, found in change.items()} for side in _SIDES}
    return means | change_columns(change)


def select(groups: Sequence[Group], wanted: Sequence[str], role: str) -> list[Group]:
    """The groups that have all the `wanted` KEY=VALUE settings. They must be of one variant."""
    for word in wanted:
        key, _, value = word.partition("=")
        found = sorted({group.settings.get(key, "null") for group in groups})
        if not (groups := [g for g in groups if _equal(g.settings.get(key, "null"), value)]):
            fix = f"give KEY=VALUE; its runs have {key}={', '.join(found)}"
            raise InputError(f"no run of the {role} study has {word}", fix)
    variants = gather(groups, lambda group: (group.name, group.settings.get("protocol")))
    if len(variants) > 1 or len({group.test_set for group in groups}) < len(groups):
        names = dict.fromkeys(describe(group) for group in groups)
        cause = f"the {role} study holds {len(names)} variants ({'; '.join(names)})"
        raise InputError(cause, f"choose one with --{role}-with KEY=VALUE, as in method=sgc")
    return list(groups)


def describe(group: Group) -> str:
    stated = [key for key in ("features", "protocol") if key in group.settings]
    return with_settings(group.name, {key: group.settings[key] for key in stated})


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
    for group in (*first, *second):
        if not any(group in pair for pair in pairs):
            warn(f"setup {group.setup} is left out: only one study has its test set")
    for key in ("protocol", "pair_protocol"):
        if any(one.settings.get(key) != other.settings.get(key) for one, other in pairs):
            warn(f"the studies differ in {key}, so one of them has seen more of the test labels")
    return pairs
