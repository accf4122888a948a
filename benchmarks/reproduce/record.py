"""The figures of every run, kept beside the code so that a few runs can be remade alone."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks.reproduce.plan import Run, runs
from sgccca.io import runs as stored
from sgccca.metrics.clustering import CLUSTERING_KEYS
from sgccca.metrics.names import HEADLINES, PAPER_COLUMNS
from sgccca.utils.files import write_text

# By the part of a run (`test`, `raw`, `transformed` or an ablation), and by metric.
Figures = Mapping[str, Any]

_FILE = Path(__file__).with_name("results.json")
_OF_STRESS = (*PAPER_COLUMNS, *HEADLINES.values())
_OF_TEST = (*HEADLINES.values(), *CLUSTERING_KEYS, "cluster_acc", "hota", "mota", "id_switches")


def updated_record(folder: Path) -> dict[Run, Figures]:
    """The recorded figures, replaced by those of each run that has finished under `folder`."""
    before = json.loads(_FILE.read_text(encoding="utf-8"))
    record = {run: before[run.folder] for run in runs() if run.folder in before}
    for run in runs():
        if stored.is_run(folder / run.folder):
            record[run] = _figures(stored.Run.read(folder / run.folder).metrics)
    lines = sorted(f'"{run.folder}": {json.dumps(figures)}' for run, figures in record.items())
    write_text(_FILE, "{\n" + ",\n".join(lines) + "\n}\n")
    return record


def _figures(metrics: Mapping[str, Any]) -> Figures:
    def kept(values: Mapping[str, float | None], keys: tuple[str, ...]) -> dict[str, float]:
        return {key: round(value, 5) for key in keys if (value := values.get(key)) is not None}

    stress = metrics.get("stress", {})
    parts = {stage: stress[stage] for stage in ("raw", "transformed") if stress}
    parts |= stress.get("ablations", {})
    shown = {name: kept(values, _OF_STRESS) for name, values in parts.items()}
    return {"test": kept(metrics["test"], _OF_TEST), **shown}
