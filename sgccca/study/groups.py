"""Sorts any mix of runs into groups that differ only by seed, and sums each up."""

import re
import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from sgccca.errors import InputError, require_choice, warn
from sgccca.io.runs import CONFIG_FILE, METRICS_FILE, UNTESTED_FIX, Run, intact
from sgccca.metrics.names import FAMILIES, LABELS, PAPER_COLUMNS
from sgccca.study.naming import name_groups, with_settings
from sgccca.study.settings import (
    depends_on_seed,
    gather,
    is_optional,
    seed_of,
    settings_of,
    under,
)

_ANSWER_METRICS = ("cluster_acc", "ari", "acc", "ap", "hota")  # the first that all have decides


class TestSet(NamedTuple):
    setup: str
    frames: int | None
    fingerprint: str | None
    faults: frozenset[tuple[str, str]] = frozenset()  # some change no label


class Summary(NamedTuple):
    mean: float
    deviation: float | None  # the sample deviation; one value has none
    seeds: int


class Choice(NamedTuple):
    settings: dict[str, str]
    metric: str | None  # a variant without rivals needs none
    among: int


@dataclass(eq=False)
class Group:
    """The runs of one method with one set of settings on one test set: one run for each seed."""

    settings: dict[str, str]
    test_set: TestSet
    runs: dict[str, Run]  # by seed
    setup: str = ""  # its name, with whatever tells its test set from others of that name
    swept: dict[str, str | None] = field(default_factory=dict)  # what differs from like groups
    variant: dict[str, str] = field(default_factory=dict)  # what its name shows of that
    choice: Choice | None = None  # if validation selected it
    part: str = "test"  # whose metrics it gives: test, val, or the stress test's raw or transformed

    @property
    def name(self) -> str:
        return with_settings(self.settings["method"], self.variant)

    @property
    def description(self) -> str:
        chosen = self.choice.settings if self.choice else {}
        stated = [key for key in ("features", "protocol") if key in self.settings]
        return with_settings(self.name, chosen | {key: self.settings[key] for key in stated})

    @property
    def first(self) -> Run:
        return next(iter(self.runs.values()))

    @cached_property
    def depends_on_seed(self) -> bool:
        return depends_on_seed(self.first)

    def values(self, key: str) -> dict[str, float]:
        """A metric by seed, where it is defined."""
        found = {seed: run.values(self.part).get(key) for seed, run in self.runs.items()}
        return {seed: value for seed, value in found.items() if value is not None}

    def summary(self, key: str) -> Summary | None:
        return summarise(self.values(key).values())


class StressChanges(NamedTuple):
    groups: list[Group]
    sample: Run  # one of their runs, which says what the stress test was
    by_method: dict[str, list[float]]  # for each metric, transformed minus raw
    means: dict[str, float]


class StressEffect(NamedTuple):
    raw: float
    transformed: float
    change: Summary
    verdict: str  # "better" or "worse" only if every seed's own interval says so


def summarise(values: Iterable[float]) -> Summary | None:
    if not (values := list(values)):
        return None
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return Summary(statistics.fmean(values), deviation, len(values))


def group_runs(runs: Sequence[Run], part: str = "test") -> list[Group]:
    """In order of setup, method and swept value. A repeated seed counts once, with a warning."""
    settings = {run: settings_of(run) for run in runs}
    test_sets = _test_sets(runs)

    def certain(run: Run) -> Hashable:
        return frozenset(item for item in settings[run].items() if not is_optional(item[0]))

    # A run that lacks an optional setting joins the others, if they agree on it.
    for alike in gather(runs, lambda run: (test_sets[run], certain(run))).values():
        stated = dict.fromkeys(item for run in alike for item in settings[run].items())
        for key, items in gather(stated, lambda item: item[0]).items():
            for run in alike if len(items) == 1 else []:
                settings[run][key] = items[0][1]
    parts = gather(runs, lambda run: (test_sets[run], frozenset(settings[run].items())))
    groups = [
        Group(settings[p[0]], test_sets[p[0]], _by_seed(p), part=part) for p in parts.values()
    ]
    name_groups(groups)
    return sorted(groups, key=lambda g: [in_order(g.setup), *map(in_order, g.name.split(" "))])


def require_figures(groups: Sequence[Group]) -> None:
    """Refuse a study that has nothing to show of its groups' `part`."""
    if any(group.first.values(group.part) for group in groups):
        return
    if not any(group.first.has_test for group in groups):
        fix = f"{UNTESTED_FIX}; --split val shows the agreement with any pseudo-labels"
        raise InputError("no run had labels to test on", fix)
    if (part := groups[0].part) != "test":
        what = "validation metrics" if part == "val" else "a stress test"
        raise InputError(f"no run has {what}", "show the test figures")


def choose_metrics(
    groups: Sequence[Group], words: Sequence[str], default: Sequence[str]
) -> list[str]:
    """The metrics that `words` name: keys, families or "all". Those that no run has are dropped."""
    stored = (
        key for group in groups for run in group.runs.values() for key in run.values(group.part)
    )
    known = dict.fromkeys([*LABELS, *stored])
    sets: dict[str, Iterable[str]] = {"all": known, **FAMILIES}
    chosen: list[str] = []
    for word in filter(None, ",".join(words).split(",")):
        require_choice("the metric", word, [*sets, *known])
        keys = [key for key in sets.get(word, [word]) if any(g.values(key) for g in groups)]
        if not keys:
            raise InputError(f'no run has a value for "{word}"', "leave it out of --metrics")
        chosen += keys
    for candidates in (chosen, default, known):
        if found := [key for key in candidates if any(group.values(key) for group in groups)]:
            return list(dict.fromkeys(found))
    return []


def deciding_metric(groups: Sequence[Group]) -> str:
    """Methods are judged by their answers, which are their clusters; trackers by their tracks."""
    shared = (key for key in _ANSWER_METRICS if all(group.values(key) for group in groups))
    return next(shared, _ANSWER_METRICS[0])


def qualifications(groups: Sequence[Group]) -> Iterator[str]:
    """What a reader of these groups' figures must be told: each warning once, and mixed code."""

    def named(some: Iterable[Group]) -> str:
        return ", ".join(dict.fromkeys(f"{group.name} on {group.setup}" for group in some))

    said = [(g, text) for g in groups for run in g.runs.values() for text in run.warnings]
    for text, found in gather(said, lambda item: item[1]).items():
        yield f"Warning for {named(group for group, _ in found)}: {text}"
    mixed = [g for g in groups if len({run.software for run in g.runs.values()}) > 1]
    if mixed:
        yield f"The seeds of {named(mixed)} were run with different versions or commits."


def stress_changes(groups: Sequence[Group]) -> Iterator[StressChanges]:
    """Fig. 3 of "Ranking vs. Assignment", for each set of groups under the same stress test.

    Seeds are averaged first, then a method's variants, so that each method counts once.
    """
    runs = {g: [run for run in g.runs.values() if run.metrics.get("stress")] for g in groups}

    def conditions(group: Group) -> Hashable:
        sections = ("callbacks.stress", "protocol", "pair_protocol")
        return group.test_set, *sorted(i for i in group.settings.items() if under(i[0], *sections))

    def mean(values: Iterable[float]) -> list[float]:
        return [summary.mean] if (summary := summarise(values)) else []

    def change(group: Group, key: str) -> list[float]:
        return [effect.change.mean] if (effect := stress_effect(group, key)) else []

    for alike in gather(filter(runs.get, groups), conditions).values():
        by_method: dict[str, list[float]] = defaultdict(list)
        for variants in gather(alike, lambda group: group.settings["method"]).values():
            for key in PAPER_COLUMNS:
                by_method[key] += mean(value for g in variants for value in change(g, key))
        known = {key: changes for key, changes in by_method.items() if changes}
        means = {key: statistics.fmean(changes) for key, changes in known.items()}
        yield StressChanges(alike, runs[alike[0]][0], known, means)


def stress_effect(group: Group, key: str) -> StressEffect | None:
    """What the stress test does to one metric, over the seeds that had one."""
    tests = [test for run in group.runs.values() if (test := run.metrics.get("stress"))]
    tests = [test for test in tests if test["change"].get(key)]
    if not (change := summarise(test["change"][key]["difference"] for test in tests)):
        return None
    raw, after = (
        statistics.fmean(test[part][key] for test in tests) for part in ("raw", "transformed")
    )
    verdicts = {test["change"][key]["verdict"] for test in tests}
    return StressEffect(raw, after, change, verdicts.pop() if len(verdicts) == 1 else "unclear")


def missing_seeds(group: Group, peers: Sequence[Group]) -> list[str]:
    """The seeds that it lacks, and that the others were run with.

    One run of a method without training lacks none, since its seed changes nothing.
    """
    if len(group.runs) == 1 and not group.depends_on_seed:
        return []
    seeds = {seed for peer in peers if len(peer.runs) > len(group.runs) for seed in peer.runs}
    return sorted(seeds - set(group.runs), key=in_order)


def in_order(text: str) -> list[tuple[str, float]]:
    """A sort key that puts steps=2 before steps=10."""
    parts = re.split(r"((?:(?<==)-)?\d+\.?\d*(?:e[-+]\d+)?)", text)
    return list(zip(parts[::2], [*map(float, parts[1::2]), -float("inf")], strict=True))


def _test_sets(runs: Sequence[Run]) -> dict[Run, TestSet]:
    """One setup may stand for several data sets, so the labels' fingerprint counts as well.

    A run without a fingerprint joins the others of its setup, if they all have the same.
    """

    def stated(run: Run) -> tuple[str, int | None]:
        with intact(run.folder / METRICS_FILE):
            frames = run.metrics["run"].get("frames", {}).get("test")
            return str(run.metrics["run"]["setup"]), frames and int(frames)

    def faults(run: Run) -> frozenset[tuple[str, str]]:
        return frozenset(item for item in settings_of(run).items() if under(item[0], "perturb"))

    found: dict[Run, TestSet] = {}
    for about, alike in gather(runs, stated).items():
        known = {run.fingerprint for run in alike} - {None}
        sole = known.pop() if len(known) == 1 else None
        found |= {run: TestSet(*about, run.fingerprint or sole, faults(run)) for run in alike}
    return found


def _by_seed(runs: Sequence[Run]) -> dict[str, Run]:
    kept = {}
    for seed, repeats in sorted(gather(runs, seed_of).items(), key=lambda item: in_order(item[0])):
        newest = kept[seed] = max(repeats, key=lambda run: run.finished)
        for run in (run for run in repeats if run is not newest):
            same = run.metrics["test"] == newest.metrics["test"]
            warn(
                f"{run.folder}: is left out, since the newer {newest.folder} has its settings and "
                f"seed{'' if same else ', though other results; did the code or the data change?'}"
            )
    if len(kept) > 1 and not runs[0].config:
        warn(f"{runs[0].folder}: has no {CONFIG_FILE}; its settings are assumed to be its seeds'")
    return kept
