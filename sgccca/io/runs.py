"""A run's folder: its metrics, and the two records that comparisons and reports draw on."""

import json
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from sgccca.errors import InputError
from sgccca.io.text import blaming, read_json
from sgccca.metrics.bootstrap import Blocks
from sgccca.utils.files import write_json, write_text

METRICS_FILE = "metrics.json"
_FORMAT = 1
_BLOCKS_FILE, _FIGURES_FILE = "blocks.json", "stress.json"


@dataclass(frozen=True, eq=False)
class Run:
    folder: Path
    metrics: dict[str, Any]
    blocks: Blocks | None  # None if the run made no intervals
    figures: dict[str, Any] | None  # None if it made no stress test

    @classmethod
    def read(cls, path: Path) -> Self:
        """From the folder, or its metrics.json. The two records may be absent."""
        folder = path.parent if path.name == METRICS_FILE else path
        if not (folder / METRICS_FILE).is_file():
            raise InputError(f"has no {METRICS_FILE}", "give a finished run's output_dir", path)
        metrics, blocks, figures = _read(folder / METRICS_FILE), None, None
        with intact(folder / METRICS_FILE):
            _ = metrics["run"]["method"], metrics["run"]["setup"], metrics["test"].items()
        if "intervals" in metrics and (folder / _BLOCKS_FILE).exists():
            with intact(folder / _BLOCKS_FILE):
                blocks = Blocks.from_json(_read(folder / _BLOCKS_FILE))
                # Fails here, and not later, if the sums do not fit together or are no numbers.
                json.dumps([blocks.values, blocks.intervals()], allow_nan=False)
        if "stress" in metrics and (folder / _FIGURES_FILE).exists():
            figures = _read(folder / _FIGURES_FILE)
        return cls(folder, metrics, blocks, figures)

    def require_blocks(self) -> Blocks:
        if self.blocks is None:
            fix = "evaluate the run again with callbacks.intervals on, as it is by default"
            raise InputError(f"has no {_BLOCKS_FILE} to resample", fix, self.folder)
        return self.blocks

    @property
    def files(self) -> list[Path]:
        return [self.folder / name for name in (METRICS_FILE, _BLOCKS_FILE, _FIGURES_FILE)]

    @property
    def name(self) -> str:
        run = self.metrics["run"]
        return f"{run['method']} on {run['setup']}, seed {run.get('seed')}"


def find_runs(paths: Iterable[Path]) -> list[Run]:
    """Each path's run; or, as for the folder of a sweep, all the runs below it. None twice."""
    found: dict[Path, Run] = {}
    for path in paths:
        below = [] if (path / METRICS_FILE).exists() else sorted(path.rglob(METRICS_FILE))
        for run in map(Run.read, below or [path]):
            found.setdefault(run.folder.resolve(), run)
    return list(found.values())


def write_metrics(folder: Path, metrics: dict[str, Any]) -> None:
    write_json(folder / METRICS_FILE, {"format": _FORMAT} | metrics)


def write_blocks(folder: Path, blocks: Blocks) -> None:
    _write_compact(folder / _BLOCKS_FILE, blocks.to_json())


def write_figures(folder: Path, figures: dict[str, Any]) -> None:
    _write_compact(folder / _FIGURES_FILE, figures)


def intact(path: Path | str, *faults: type[Exception]) -> AbstractContextManager[None]:
    """Blame a run's file for what goes wrong while its content is taken apart."""
    fix = "restore it, or evaluate the run again"
    return blaming(path, "is not as a run wrote it", fix, RuntimeError, *faults)


def _write_compact(path: Path, content: dict[str, Any]) -> None:
    stamped = {"format": _FORMAT} | content
    write_text(path, json.dumps(stamped, separators=(",", ":"), allow_nan=False) + "\n")


def _read(path: Path) -> dict[str, Any]:
    content = read_json(path)
    version = content.get("format") if isinstance(content, dict) else None
    if version != _FORMAT:
        fix = "upgrade sgccca, or evaluate the run again"
        raise InputError(f"has format {version}, and this version reads {_FORMAT}", fix, path)
    return content
