"""Ends a multirun with the table of its jobs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from sgccca.experiment.folder import is_first_process
from sgccca.utils.files import write_text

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
    if not is_first_process():  # each process of DDP goes through the sweep
        return
    # These import torch, which --help does not need.
    from sgccca.io.runs import METRICS_FILE, Run
    from sgccca.report.study_table import study_table

    folder = Path(config.hydra.sweep.dir)
    overrides = OverridesParser.create().parse_overrides(list(config.hydra.overrides.task))
    swept = [o.key_or_group for o in overrides if o.is_sweep_override()]
    # Not an earlier sweep's jobs: Hydra writes multirun.yaml first, and a resumed job writes anew.
    since = start.stat().st_mtime if (start := folder / "multirun.yaml").exists() else 0
    found = sorted(folder.glob(f"*/{METRICS_FILE}"), key=_job_order)
    results = [path for path in found if path.stat().st_mtime >= since]
    if results:
        table = study_table([Run.read(path) for path in results], swept)
        write_text(folder / "summary.md", preface + table)
        print(f"\n{preface}{table}\nSaved as {folder / 'summary.md'}")


def _job_order(result: Path) -> tuple[int, str]:
    number = result.parent.name.partition("-")[0]
    return len(number), number
