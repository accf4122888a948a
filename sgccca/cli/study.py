"""The table that ends a multirun: mean ± deviation over seeds, beside the paper's figures."""

import json
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from sgccca.files import write_text

_HEADINGS = {"ari": "ARI", "ami": "AMI", "homogeneity": "H", "completeness": "C", "v_measure": "V"}
_SHOWN_ANYWAY = {"seed", "setup", "method", "protocol"}


class StudySummary(Callback):
    """Prints the table of a sweep's folder, and saves it there as `summary.md`."""

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        folder = Path(config.hydra.sweep.dir)
        keys = (word.lstrip("+").partition("=") for word in config.hydra.overrides.task)
        swept = [key for key, _, values in keys if key not in _SHOWN_ANYWAY and _sweeps(values)]
        groups = defaultdict(list)
        for path in sorted(folder.glob("*/metrics.json"), key=_job_order):
            report = json.loads(path.read_text(encoding="utf-8"))
            job = OmegaConf.load(path.with_name("config.yaml"))
            variant = " ".join(f"{key}={OmegaConf.select(job, key)}" for key in swept)
            run = report["run"]
            groups[run["method"], variant, run["features"], run["protocol"]].append(report)
        if groups:
            summary = _summary(groups)
            write_text(folder / "summary.md", summary)
            print(f"\n{summary}\nSaved as {folder / 'summary.md'}")


def _sweeps(values: str) -> bool:
    return "," in values or "(" in values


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
