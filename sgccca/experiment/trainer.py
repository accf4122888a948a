"""A run's Lightning `Trainer`, with its callbacks."""

import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from hydra.utils import instantiate
from lightning import Callback, Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException
from lightning.pytorch.utilities.warnings import PossibleUserWarning
from omegaconf import DictConfig

from sgccca.errors import InputError
from sgccca.experiment.settings import as_dict
from sgccca.lightning_modules import AtomicCheckpointIO, RunProgressBar, checkpoint_callbacks
from sgccca.utils.signals import Stopped


def build_trainer(config: DictConfig, folder: Path, loggers: list[Logger], fit: bool) -> Trainer:
    options = as_dict(config.trainer)
    if options["accelerator"] == "auto":  # Lightning's own choice may be MPS, which lacks float64
        options["accelerator"] = "cuda" if torch.cuda.is_available() else "cpu"
    callbacks = _configured_callbacks(config)
    if fit:
        callbacks += checkpoint_callbacks(folder, config.training.monitor, config.training.mode)
    if options["enable_progress_bar"]:
        callbacks.append(RunProgressBar(config.training.monitor))
    fixed: dict[str, Any] = {
        "default_root_dir": folder,
        "callbacks": callbacks,
        "logger": loggers,
        "plugins": [AtomicCheckpointIO()],
        "enable_checkpointing": fit,
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
        "use_distributed_sampler": False,
    }
    try:
        return Trainer(**fixed | options)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise InputError(f"the trainer cannot start ({error})", "correct trainer.*") from error


def _configured_callbacks(config: DictConfig) -> list[Callback]:
    built = instantiate(config.callbacks, _convert_="all")
    for name, callback in built.items():
        if callback and not isinstance(callback, Callback):
            fix = "switch it off with null, or give a _target_ that builds one"
            raise InputError(f"callbacks.{name} is not a Lightning Callback", fix)
    return [callback for callback in built.values() if callback]


@contextmanager
def plain_lightning() -> Iterator[None]:
    """Report Lightning's refusals as bad input, and drop its advice that does not apply here."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PossibleUserWarning)  # such as more loader workers
        warnings.filterwarnings("ignore", "Checkpoint directory .* exists and is not empty")
        warnings.filterwarnings("ignore", ".*LeafSpec")
        try:
            yield
        except SIGTERMException:  # in a launcher's worker; it would exit as if done
            raise Stopped(signal.SIGTERM) from None
        except MisconfigurationException as error:
            raise InputError(f"the trainer cannot run ({error})", "correct trainer.*") from error
