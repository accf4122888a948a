"""Hands `train` and `evaluate` to Hydra, and turns Hydra's errors into plain ones."""

import errno
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.resources import files
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, InstantiationException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from sgccca.errors import InputError, require_choice, suggest
from sgccca.experiment.folder import locked
from sgccca.experiment.own_method import register_named_classes
from sgccca.experiment.study import summary_even_if_cut_short

_CONF = Path(str(files("sgccca.conf")))


def launch(command: str, words: Sequence[str]) -> None:
    _check_sweeps(words)
    register_named_classes(words)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # else Hydra prints errors itself, with a traceback
    as_typed = sys.argv
    refusals: list[InputError] = []

    @hydra.main(config_path="pkg://sgccca.conf", config_name="config", version_base="1.3")
    def job(config: DictConfig) -> float | None:
        from sgccca.experiment.run import run_experiment  # slow, and not needed for --help
        from sgccca.methods.building import allow_imports_from_here

        allow_imports_from_here()
        sys.argv = list(as_typed)  # Lightning starts further processes from it
        if swept := HydraConfig.get().mode == RunMode.MULTIRUN:  # else each dates its own folder
            folder = QuotedString(str(HydraConfig.get().sweep.dir), Quote.single)
            sys.argv.append(f"hydra.sweep.dir={folder.with_quotes()}")
        try:
            with _plain_errors():
                return run_experiment(config, train=command == "train")
        except InputError as error:
            if swept:
                raise  # Hydra then says which job failed
            refusals.append(error)  # raised below, where Hydra adds no text of its own
            return None

    # Hydra reads nothing but sys.argv, and wants no flag between two overrides.
    sys.argv = [as_typed[0], *sorted(words, key=lambda word: not _is_override(word))]
    try:
        with _plain_errors(), _sweep_lock(words), summary_even_if_cut_short():
            job()
    finally:
        sys.argv = as_typed
    if refusals:
        raise refusals[0]


def _sweep_lock(words: Sequence[str]) -> AbstractContextManager[None]:
    """Hydra writes to a sweep's folder before any job can lock its own. A dated one is new."""
    named = [word for word in words if word.startswith(("output_dir=", "hydra.sweep.dir="))]
    if named and {"-m", "--multirun", "hydra.mode=MULTIRUN"} & {*words}:
        folder = OverridesParser.create().parse_override(named[-1])
        if not folder.is_sweep_override() and "${" not in named[-1]:
            return locked(Path(str(folder.value())))
    return nullcontext()


def _is_override(word: str) -> bool:
    return bool(re.fullmatch(r"~[\w.]+", word)) or ("=" in word and not word.startswith("-"))


def _check_sweeps(words: Sequence[str]) -> None:
    """Refuse a misspelt choice before the first job, and not after hours of others."""
    if any(word.startswith(("--config-", "-c", "hydra.searchpath")) for word in words):
        return  # the user's own folders add choices
    for word in words:
        group, _, values = word.partition("=")
        if group in ("setup", "method", "tracker") and values and not set(values) & set("('\""):
            choices = sorted(file.stem for file in _CONF.joinpath(group).glob("*.yaml"))
            for value in values.split(","):
                if ":" not in value:  # which names a class
                    require_choice(group, value, choices)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except InstantiationException as error:
        if isinstance(inner := error.__cause__, OSError) and inner.filename:
            cause = f"cannot be used ({inner.strerror})"
            raise InputError(cause, "correct the path", inner.filename) from None
        while inner is not None and not isinstance(inner, InputError):
            inner = inner.__cause__
        raise inner or InputError(_one_line(error), "correct that value") from None
    except MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        cause = f'{group or "config"} "{name}" is unknown'
        raise InputError(cause, suggest(name, error.options or [])) from None
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(_one_line(error), "write key=value; --help lists the keys") from None
    except OSError as error:  # Hydra and the CSV log write to the output folder by themselves
        if error.filename is None and error.errno != errno.ENOSPC:
            raise
        cause = f"cannot be used ({error.strerror})"
        fix = "check the path; output_dir must be a writable folder with free space"
        raise InputError(cause, fix, error.filename or "output_dir") from error


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()).rstrip(".")
