"""The table that ends a multirun: mean ± deviation over seeds, beside the paper's figures."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from sgccca.files import write_text

_HEADINGS = {"ari": "ARI", "ami": "AMI", "homogeneity": "H", "completeness": "C", "v_measure": "V"}
_SHOWN_ANYWAY = {"seed", "setup", "method", "protocol"}
_unfinished: list[DictConfig] = []  # the sweep that this process has begun


class StudySummary(Callback):
    """Prints the table of a sweep's jobs, and saves it in their folder as `summary.md`."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        _unfinished.append(config)

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        _summarise(_unfinished.pop())


@contextmanager
def summary_even_if_cut_short() -> Iterator[None]:
    """Hydra ends no callback once a job has failed, though the other jobs have their results."""
    try:
        yield
    finally:
        if _unfinished:
            _summarise(_unfinished.pop(), "Not every job finished; these did.\n\n")


def _summarise(config: DictConfig, preface: str = "") -> None:
    folder = Path(config.hydra.sweep.dir)
    overrides = OverridesParser.create().parse_overrides(list(config.hydra.overrides.task))
    swept = [o.key_or_group for o in overrides if o.is_sweep_override()]
    groups = defaultdict(list)
    for path in _own_results(folder):
        report = json.loads(path.read_text(encoding="utf-8"))
        job, run = OmegaConf.load(path.with_name("config.yaml")), report["run"]
        shown = {key: OmegaConf.select(job, key) for key in swept if key not in _SHOWN_ANYWAY}
        if run["calibration"] != "given":
            shown["data.calibration"] = run["calibration"]
        variant = " ".join(f"{key}={value}" for key, value in shown.items())
        if all(report["test"].get(key) is not None for key in _HEADINGS):
            groups[run["method"], variant, run["features"], run["protocol"]].append(report)
    if groups:
        summary = preface + _summary(groups)
        write_text(folder / "summary.md", summary)
        print(f"\n{summary}\nSaved as {folder / 'summary.md'}")


def _own_results(folder: Path) -> list[Path]:
    """Not an earlier sweep's. Hydra writes multirun.yaml first, and a resumed job writes anew."""
    start = folder / "multirun.yaml"
    since = start.stat().st_mtime if start.exists() else 0
    found = [path for path in folder.glob("*/metrics.json") if path.stat().st_mtime >= since]
    return sorted(found, key=_job_order)


def _job_order(metrics: Path) -> tuple[int, str]:
    number = metrics.parent.name.partition("-")[0]
    return len(number), number


def _summary(groups: Mapping[tuple[str, str, str, str], Sequence[Mapping[str, Any]]]) -> str:
    from sgccca.cli.run_table import QUOTED_NOTE
    from sgccca.quoted import quoted_clustering

    rows = []
    for (method, variant, features, protocol), reports in groups.items():
        label = [f"{method} {variant}".strip(), features, protocol]
        by_setup: dict[str, dict[int, Mapping[str, float]]] = defaultdict(dict)
        for report in reports:
            by_setup[report["run"]["setup"]][report["run"]["seed"]] = report["test"]
        quoted = {setup: quoted_clustering(method, setup) for setup in by_setup}
        seeds = set.intersection(*(set(by_seed) for by_seed in by_setup.values()))
        if len(by_setup) > 1 and seeds:
            setups = list(by_setup.values())
            by_setup["mean"] = {
                seed: _mean([by_seed[seed] for by_seed in setups]) for seed in seeds
            }
            quoted["mean"] = _mean(list(quoted.values())) if all(quoted.values()) else {}
        for setup, by_seed in by_setup.items():
            cells = [mean_and_deviation([m[key] for m in by_seed.values()]) for key in _HEADINGS]
            paper = " / ".join(f"{100 * value:.1f}" for value in quoted[setup].values())
            rows.append([setup, *label, str(len(by_seed)), *cells, paper])
    headings = ["Setup", "Method", "Features", "Protocol", "Seeds", *_HEADINGS.values()]
    table = markdown_table([*headings, "Quoted ARI / AMI / H / C / V"], rows)
    return f"Test metrics × 100, mean ± sample deviation over seeds.\n\n{table}\n{QUOTED_NOTE}\n"


def _mean(metrics: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {key: statistics.fmean(values[key] for values in metrics) for key in _HEADINGS}


def mean_and_deviation(fractions: Sequence[float]) -> str:
    """In percent; one value has no deviation."""
    mean = f"{100 * statistics.fmean(fractions):.1f}"
    return f"{mean} ± {100 * statistics.stdev(fractions):.1f}" if len(fractions) > 1 else mean


def markdown_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Padded, so that it also reads well in a terminal."""
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    lines = [headings, ["-" * width for width in widths], *rows]
    return "".join(
        f"| {' | '.join(cell.ljust(width) for cell, width in zip(line, widths, strict=True))} |\n"
        for line in lines
    )
