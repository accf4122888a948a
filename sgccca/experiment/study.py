"""Ends a multirun with the tables of its jobs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, read_write

from sgccca.errors import InputError
from sgccca.experiment.folder import is_first_process
from sgccca.io.runs import METRICS_FILE, Run
from sgccca.utils.files import write_text

_unfinished: list[DictConfig] = []  # the sweep that this process has begun


class StudySummary(Callback):
    """Prints the tables of a sweep's jobs, and saves them in their folder as `summary.md`."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        _unfinished.append(config)
        _follow_the_monitor(config)

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        _summarise(_unfinished.pop())


def _follow_the_monitor(config: DictConfig) -> None:
    """Optuna's sweeper would by itself minimise the objective, and so find the worst settings."""
    typed = any(
        word.startswith("hydra.sweeper.direction=") for word in config.hydra.overrides.hydra
    )
    if "direction" in config.hydra.sweeper and not typed:
        with read_write(sweeper := config.hydra.sweeper):
            sweeper.direction = "minimize" if config.training.mode == "min" else "maximize"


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
    folder = Path(config.hydra.sweep.dir)
    overrides = OverridesParser.create().parse_overrides(list(config.hydra.overrides.task))
    swept = [o.key_or_group for o in overrides if o.is_sweep_override()]
    # Not an earlier sweep's jobs: Hydra writes multirun.yaml first, and a resumed job writes anew.
    since = start.stat().st_mtime if (start := folder / "multirun.yaml").exists() else 0
    found = sorted(folder.glob(f"*/{METRICS_FILE}"), key=_job_order)
    results = [path for path in found if path.stat().st_mtime >= since]
    if results:
        table = _tables(results, swept)
        write_text(folder / "summary.md", preface + table)
        print(f"\n{preface}{table}\nSaved as {folder / 'summary.md'}")


def _tables(results: list[Path], swept: list[str]) -> str:
    """Validation for every variant, and the test only for those that validation chooses."""
    from sgccca.report.study_table import as_markdown  # slow, and not needed for --help
    from sgccca.study.groups import group_runs
    from sgccca.study.selection import OBJECTIVE, best_on_validation
    from sgccca.study.table import StudyTable

    groups = group_runs([Run.read(path) for path in results])
    for group in groups:  # a swept key is shown even if one value alone has finished
        for key in (key for key in swept if "." in key and key not in group.swept):
            group.variant |= {key: group.settings[key]} if key in group.settings else {}
    text = ""
    try:
        validation = as_markdown(StudyTable([replace(group, part="val") for group in groups]))
        text += f"## Validation\n\n{validation}\n"
        test = as_markdown(StudyTable(best_on_validation(groups, OBJECTIVE)))
    except InputError as error:
        if not any(group.first.has_test for group in groups):
            return f"{text}There are no labels to test on.\n"
        return f"{text}Validation cannot choose, since {error.cause}; sgccca table has the test.\n"
    return f"{text}## Test, of what validation chose\n\n{test}"


def _job_order(result: Path) -> tuple[int, str]:
    number = result.parent.name.partition("-")[0]
    return len(number), number
