"""A sweep's clustering metrics: mean ± deviation over seeds, beside the paper's figures."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sgccca.metrics.paper_results import QUOTED_NOTE, quoted_clustering
from sgccca.report.text import markdown_table

_HEADINGS = {"ari": "ARI", "ami": "AMI", "homogeneity": "H", "completeness": "C", "v_measure": "V"}


def study_table(jobs: Iterable[tuple[str, Mapping[str, Any]]]) -> str:
    """From each job's variant and metrics.json; empty if none has the clustering metrics."""
    groups = defaultdict(list)
    for variant, report in jobs:
        run = report["run"]
        if all(report["test"].get(key) is not None for key in _HEADINGS):
            name = f"{run['method']} {variant}".strip()
            groups[name, run["features"], run["protocol"]].append(report)
    if not groups:
        return ""
    headings = ["Setup", "Method", "Features", "Protocol", "Seeds", *_HEADINGS.values()]
    rows = [row for label, reports in groups.items() for row in _rows(label, reports)]
    table = markdown_table([*headings, "Quoted ARI / AMI / H / C / V"], rows)
    return f"Test metrics × 100, mean ± sample deviation over seeds.\n\n{table}\n{QUOTED_NOTE}\n"


def mean_and_deviation(fractions: Sequence[float]) -> str:
    """In percent; one value has no deviation."""
    mean = f"{100 * statistics.fmean(fractions):.1f}"
    return f"{mean} ± {100 * statistics.stdev(fractions):.1f}" if len(fractions) > 1 else mean


def _rows(label: Sequence[str], reports: Sequence[Mapping[str, Any]]) -> Iterator[list[str]]:
    """One for each setup, and one for their mean over the seeds that they all have."""
    by_setup: dict[str, dict[int, Mapping[str, float]]] = defaultdict(dict)
    for report in reports:
        by_setup[report["run"]["setup"]][report["run"]["seed"]] = report["test"]
    quoted = {setup: quoted_clustering(reports[0]["run"]["method"], setup) for setup in by_setup}
    setups = list(by_setup.values())
    if len(setups) > 1 and (seeds := set.intersection(*map(set, setups))):
        by_setup["mean"] = {seed: _mean([by_seed[seed] for by_seed in setups]) for seed in seeds}
        quoted["mean"] = _mean(list(quoted.values())) if all(quoted.values()) else {}
    for setup, by_seed in by_setup.items():
        cells = [mean_and_deviation([m[key] for m in by_seed.values()]) for key in _HEADINGS]
        paper = " / ".join(f"{100 * value:.1f}" for value in quoted[setup].values())
        yield [setup, *label, str(len(by_seed)), *cells, paper]


def _mean(metrics: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {key: statistics.fmean(values[key] for values in metrics) for key in _HEADINGS}
