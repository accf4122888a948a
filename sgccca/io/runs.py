"""A run's folder: its metrics, and the two records that comparisons and reports draw on."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from sgccca.errors import InputError
from sgccca.files import write_text
from sgccca.io.text import read_json
from sgccca.metrics.bootstrap import Blocks

_FORMAT = 1
_FAULTS = (LookupError, TypeError, ValueError, AttributeError, RuntimeError, ArithmeticError)
_METRICS, _BLOCKS, _FIGURES = "metrics.json", "blocks.json", "stress.json"


@dataclass(frozen=True, eq=False)
class Run:
    folder: Path
    metrics: dict[str, Any]
    blocks: Blocks | None  # None if the run made no intervals
    figures: dict[str, Any] | None  # None if it made no stress test

    @classmethod
    def read(cls, path: Path) -> Self:
        """From the folder, or its metrics.json. The two records may be absent."""
        folder = path.parent if path.name == _METRICS else path
        if not (folder / _METRICS).is_file():
            raise InputError(f"has no {_METRICS}", "give the output_dir of a finished run", path)
        metrics, blocks, figures = _read(folder / _METRICS), None, None
        with intact(folder / _METRICS):
            _ = metrics["run"]["method"], metrics["run"]["setup"], metrics["test"].items()
        if "intervals" in metrics and (folder / _BLOCKS).exists():
            with intact(folder / _BLOCKS):
                blocks = Blocks.from_json(_read(folder / _BLOCKS))
                # Fails here, and not later, if the sums do not fit together or are no numbers.
                json.dumps([blocks.values, blocks.intervals()], allow_nan=False)
        if "stress" in metrics and (folder / _FIGURES).exists():
            figures = _read(folder / _FIGURES)
        return cls(folder, metrics, blocks, figures)

    def require_blocks(self) -> Blocks:
        if self.blocks is None:
            fix = "evaluate the run again with callbacks.intervals on, as it is by default"
            raise InputError(f"has no {_BLOCKS} to resample", fix, self.folder)
        return self.blocks

    @property
    def files(self) -> list[Path]:
        return [self.folder / name for name in (_METRICS, _BLOCKS, _FIGURES)]

    @property
    def name(self) -> str:
        run = self.metrics["run"]
        return f"{run['method']} on {run['setup']}, seed {run.get('seed')}"


def find_runs(paths: Iterable[Path]) -> list[Run]:
    """Each path's run; or, as for the folder of a sweep, all the runs below it. None twice."""
    found: dict[Path, Run] = {}
    for path in paths:
        below = [] if (path / _METRICS).exists() else sorted(path.rglob(_METRICS))
        for run in map(Run.read, below or [path]):
            found.setdefault(run.folder.resolve(), run)
    return list(found.values())


def write_blocks(folder: Path, blocks: Blocks) -> None:
    _write(folder / _BLOCKS, blocks.to_json())


def write_figures(folder: Path, figures: dict[str, Any]) -> None:
    _write(folder / _FIGURES, figures)


@contextmanager
def intact(path: Path | str, *faults: type[Exception]) -> Iterator[None]:
    """Blame the file for what goes wrong while its content is taken apart."""
    caught = _FAULTS + faults
    try:
        yield
    except InputError:
        raise
    except caught as error:
        cause = f"is not as a run wrote it ({type(error).__name__}: {error})"
        raise InputError(cause, "restore it, or evaluate the run again", path) from error


def _write(path: Path, content: dict[str, Any]) -> None:
    stamped = {"format": _FORMAT} | content
    write_text(path, json.dumps(stamped, separators=(",", ":"), allow_nan=False) + "\n")


def _read(path: Path) -> dict[str, Any]:
    content = read_json(path)
    version = content.get("format") if isinstance(content, dict) else None
    if version != _FORMAT:
        fix = "upgrade sgccca, or evaluate the run again"
        raise InputError(f"has format {version}, and this version reads {_FORMAT}", fix, path)
    return content
