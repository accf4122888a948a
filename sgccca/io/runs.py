"""A run's folder: its metrics and settings, and the records that comparisons draw on."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import yaml

from sgccca.errors import InputError, warn
from sgccca.io.text import blaming, read_json, read_text
from sgccca.utils.files import read_bytes, write_json, write_text, writing

if TYPE_CHECKING:
    from sgccca.metrics.bootstrap import Blocks

METRICS_FILE, CONFIG_FILE, ANSWERS_FILE = "metrics.json", "config.yaml", "test_answers.parquet"
_FORMAT = 1
_BLOCKS_FILE, _FIGURES_FILE = "blocks.json", "stress.json"
_SCORE_FILES = [f"{s}_{kind}.csv" for s in ("val", "test") for kind in ("pairs", "detections")]
_RESULTS = (METRICS_FILE, _BLOCKS_FILE, _FIGURES_FILE, ANSWERS_FILE, *_SCORE_FILES)
_DRAFTS = ".results.part"
UNTESTED_FIX = "evaluate the checkpoint on a rig with labels, which sgccca label can give it"


@dataclass(frozen=True, eq=False)
class Run:
    """Only metrics.json must exist. The other files are read when they are first needed."""

    folder: Path
    metrics: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        """From the folder, or its metrics.json."""
        folder = path.parent if path.name == METRICS_FILE else path
        if not (folder / METRICS_FILE).is_file():
            cause = f"has no {METRICS_FILE}" if folder.exists() else "does not exist"
            raise InputError(cause, "give a finished run's output_dir", path)
        metrics = _read(folder / METRICS_FILE)
        with intact(folder / METRICS_FILE):
            _ = metrics["run"]["method"], metrics["run"]["setup"], metrics["test"]
            run, parts = cls(folder, metrics), ("val", "test", "raw", "transformed")
            values = [value for part in parts for value in run.values(part).values()]
            # Adding 0 fails for anything but a number.
            _require_numbers([value + 0 for value in values if value is not None])
        return run

    @cached_property
    def config(self) -> dict[str, Any]:
        """The resolved configuration; empty if its file is gone."""
        if not (path := self.folder / CONFIG_FILE).exists():
            return {}
        with intact(path, yaml.YAMLError):
            return {**yaml.safe_load(read_text(path))}

    @cached_property
    def blocks(self) -> "Blocks | None":
        """None if the run made no intervals."""
        from sgccca.metrics.bootstrap import Blocks  # torch, which tables and figures do not need

        if (record := self._record("intervals", _BLOCKS_FILE)) is None:
            return None
        with intact(self.folder / _BLOCKS_FILE):
            blocks = Blocks.from_json(record)
            _require_numbers([blocks.values, blocks.intervals()])  # the sums must fit together
        return blocks

    @cached_property
    def fingerprint(self) -> str | None:
        """Of the test scenes and their labels."""
        if "test_fingerprint" in self.metrics:
            return str(self.metrics["test_fingerprint"])
        record = self._record("intervals", _BLOCKS_FILE)
        return str(record.get("data")) if record else None

    @cached_property
    def figures(self) -> dict[str, Any] | None:
        """The stress test's histograms and temperature sweep, if there was one."""
        return self._record("stress", _FIGURES_FILE)

    def values(self, part: str) -> dict[str, float | None]:
        """The metrics of "val" or "test", or the stress test's "raw" or "transformed" ones."""
        holder = self.metrics if part in ("val", "test") else self.metrics.get("stress") or {}
        return holder.get(part, {})

    @property
    def has_test(self) -> bool:
        return self.metrics["run"].get("frames", {}).get("test") != 0

    def require_blocks(self) -> "Blocks":
        if not self.has_test:
            raise InputError("had no labels to test on", UNTESTED_FIX, self.folder)
        if self.blocks is None:
            fix = "evaluate the run again with callbacks.intervals on, as it is by default"
            cause = f"has no intervals ({_BLOCKS_FILE}), so no difference can be tested"
            raise InputError(cause, fix, self.folder)
        return self.blocks

    @property
    def files(self) -> list[Path]:
        return [self.folder / name for name in (*_RESULTS, CONFIG_FILE, "best.ckpt", "last.ckpt")]

    @property
    def finished(self) -> float:
        """In seconds of the epoch. Before 0.3, only the file's date tells, which a copy changes."""
        with intact(self.folder / METRICS_FILE):
            if "finished" in self.metrics:
                return datetime.fromisoformat(self.metrics["finished"]).timestamp()
        return (self.folder / METRICS_FILE).stat().st_mtime

    @property
    def warnings(self) -> list[str]:
        """What qualifies its results. Releases before 0.3 stored none."""
        return [str(text) for text in self.metrics.get("warnings") or []]

    @property
    def software(self) -> str | None:
        """The version and the commits that made it. Releases before 0.3 stored none."""
        parts = ("version", "commit", "method_commit")
        stated = [f"{p.replace('_', ' ')} {self.metrics[p]}" for p in parts if self.metrics.get(p)]
        return ", ".join(stated) or None

    @property
    def name(self) -> str:
        run = self.metrics["run"]
        return f"{run['method']} on {run['setup']}, seed {run.get('seed')}"

    def _record(self, section: str, name: str) -> dict[str, Any] | None:
        """Without its section in metrics.json, the file is an earlier run's."""
        path = self.folder / name
        return _read(path) if section in self.metrics and path.exists() else None


def is_run(path: Path) -> bool:
    return path.name == METRICS_FILE or (path / METRICS_FILE).exists()


def find_runs(paths: Iterable[Path]) -> list[Run]:
    """Each path's run, then all the runs below it. None twice."""
    found: dict[Path, Run] = {}
    for path in paths:
        below = sorted(_below(path, METRICS_FILE), key=lambda file: (file.parent != path, file))
        for run in map(Run.read, below or [path]):
            found.setdefault(run.folder.resolve(), run)
        for config in sorted(_below(path, CONFIG_FILE)) if below else []:
            if not is_run(config.parent) and "wandb" not in config.relative_to(path).parts:
                warn(f"{config.parent}: has not finished{_begun_as(config)}, and is left out")
    return list(found.values())


def _begun_as(config: Path) -> str:
    """The method, setup and seed of an unfinished run, in brackets, if its settings tell."""
    with suppress(InputError, yaml.YAMLError, LookupError, TypeError, AttributeError):
        settings = yaml.safe_load(read_text(config))
        method = settings["method"]["_target_"].rpartition(".")[2]
        return f" ({method} on {settings['setup']['name']}, seed {settings['seed']})"
    return ""


def _below(folder: Path, name: str) -> Iterator[Path]:
    return (file for file in folder.rglob(name) if file.parent.name != _DRAFTS)


def drafts(folder: Path) -> Path:
    """Where a run writes its results, until `replacing_results` moves them into its folder."""
    return folder / _DRAFTS


@contextmanager
def replacing_results(folder: Path) -> Iterator[None]:
    """If the block succeeds, its `drafts` take the place of all earlier results in the folder.

    metrics.json goes first and comes last, so it never stands beside another run's files.
    """
    _require_no_foreign_files(folder)
    shutil.rmtree(drafts(folder), ignore_errors=True)  # a killed run's
    try:
        yield
        with writing(folder):
            for name in _RESULTS:
                (folder / name).unlink(missing_ok=True)
            for file in sorted(drafts(folder).iterdir(), key=lambda f: f.name == METRICS_FILE):
                file.replace(folder / file.name)
    finally:
        shutil.rmtree(drafts(folder), ignore_errors=True)


def _require_no_foreign_files(folder: Path) -> None:
    """Files that have the names of a run's, where no run has been, are the user's own."""
    config, metrics = folder / CONFIG_FILE, folder / METRICS_FILE
    if config.exists():
        is_ours = b"_target_: sgccca." in read_bytes(config)
    else:
        is_ours = metrics.exists() and b'"setup":' in read_bytes(metrics)
    for file in (folder / name for name in (CONFIG_FILE, *_RESULTS)):
        if file.exists() and not is_ours:
            cause = "was not written by a run, and would be overwritten"
            raise InputError(cause, "choose another output_dir", file)


def write_metrics(folder: Path, metrics: dict[str, Any]) -> None:
    write_json(folder / METRICS_FILE, {"format": _FORMAT} | metrics)


def write_blocks(folder: Path, blocks: "Blocks") -> None:
    _write_compact(folder / _BLOCKS_FILE, blocks.to_json())


def write_stress_record(folder: Path, figures: dict[str, Any]) -> None:
    _write_compact(folder / _FIGURES_FILE, figures)


def intact(path: Path | str, *faults: type[Exception]) -> AbstractContextManager[None]:
    """Blame a run's file for what goes wrong while its content is taken apart."""
    fix = "restore it, or evaluate the run again"
    return blaming(path, "is not as a run wrote it", fix, RuntimeError, *faults)


def _require_numbers(values: list[Any]) -> None:
    """Raises `ValueError` for NaN or infinity at any depth."""
    json.dumps(values, allow_nan=False)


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
