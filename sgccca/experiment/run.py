"""One run of `train` or `evaluate`: fit, select, test and report."""

import logging
import math
import signal
import sys
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from hydra.utils import instantiate
from lightning import Callback, Trainer, seed_everything
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException
from lightning.pytorch.utilities.warnings import PossibleUserWarning
from omegaconf import DictConfig, OmegaConf

from sgccca.datamodules import SceneDataModule, with_recovered_rigs
from sgccca.errors import InputError, collected_remarks, note, warn
from sgccca.experiment.data import load_splits, with_perturbed_test
from sgccca.experiment.folder import is_first_process, locked, resume_point
from sgccca.experiment.hardware import (
    at_most_threads,
    choose_device,
    device_name,
    flushed_denormals,
    process_options,
    useful_threads,
)
from sgccca.experiment.module import build_module, configured_tracker
from sgccca.experiment.pseudo_labels import with_pseudo_labels
from sgccca.experiment.recipe import checksum_of, data_checksums
from sgccca.experiment.settings import as_dict, check_and_resolve
from sgccca.experiment.summary import print_run
from sgccca.io.runs import CONFIG_FILE, Run, drafts, is_run, replacing_results, write_metrics
from sgccca.lightning_modules import (
    AssociationModule,
    AtomicCheckpointIO,
    Reporter,
    RunProgressBar,
    checkpoint_callbacks,
    run_loggers,
)
from sgccca.methods.checkpoint import read_checkpoint, write_checkpoint, zero_vanished_weights
from sgccca.study.settings import settings_of
from sgccca.utils.files import write_text
from sgccca.utils.signals import Stopped

_DEFAULT_OBJECTIVE = "clustering/val_v_measure"  # for a run that monitors nothing


def run_experiment(config: DictConfig, train: bool) -> float | None:
    """Returns the objective for Hydra's sweepers: `training.monitor` on validation."""
    hydra, started = HydraConfig.get(), time.monotonic()
    folder = Path(hydra.runtime.output_dir)
    check_and_resolve(config)
    publishing = replacing_results(folder) if is_first_process() else nullcontext()
    with locked(folder), publishing, _plain_lightning(), collected_remarks() as remarks:
        report = _run(config, folder, train)
        report["seconds"]["total"] = round(time.monotonic() - started, 2)
        report["finished"] = datetime.now(UTC).isoformat()
        report |= {"warnings": remarks.warnings, "notes": remarks.notes}
        if is_first_process():
            write_metrics(drafts(folder), report)
    if is_first_process():
        print_run(report, folder, with_test=hydra.mode != RunMode.MULTIRUN)
    objective = report["objective"]
    if objective["value"] is None and "direction" in hydra.sweeper:
        cause = f"the sweeper has nothing to optimise, since {objective['metric']} has no value"
        raise InputError(cause, "set training.monitor to a validation metric that is switched on")
    return objective["value"]


def _run(config: DictConfig, folder: Path, train: bool) -> dict[str, Any]:
    accelerator, device = choose_device(config.trainer.accelerator, config.trainer.devices)
    with at_most_threads(1 if config.encoder is None else None):
        seed_everything(config.seed, verbose=False)  # a user's encoder may draw its weights
        splits = given = load_splits(config, device)
        if config.data.calibration == "self":
            splits = with_recovered_rigs(given, config.seed)
        if config.data.labels == "pseudo":
            tracker, least = configured_tracker(config), config.data.least_confidence
            splits, given = with_pseudo_labels(splits, given, tracker, least)
        seed_everything(config.seed, verbose=False)  # so that loading changes no weight
        module = build_module(config, splits, given, train)
        inputs = checksum_of(data_checksums(given))
        splits = with_perturbed_test(config, splits, device)
        if not splits.val:  # nothing can choose an epoch
            config.training.monitor = None
            config.trainer = as_dict(config.trainer) | {"limit_val_batches": 0}
    header, batch_size = module.header, config.training.batch_size
    data = SceneDataModule(splits, module.method, batch_size, config.seed)
    fit, command = train and module.method.trainable, "train" if train else "evaluate"
    resume_from = resume_point(folder, header, train)
    trainer = _build_trainer(config, folder, accelerator, fit)
    # The checkpoints' header has no device, so that a run may resume on another.
    run = header.run | {"device": device_name(trainer)}
    module.report |= {"run": run, "command": command, "inputs": inputs, "seconds": {}}
    module.report |= header.history["software"]

    if is_first_process():  # earlier results keep their own settings until these replace them
        text = OmegaConf.to_yaml(config, resolve=True)
        write_text(drafts(folder) / CONFIG_FILE, text)
        if not is_run(folder):
            write_text(folder / CONFIG_FILE, text)
    name = f"{run['method']}-{run['setup']}-seed{run['seed']}"
    options = {"name": name, "job_type": command, **as_dict(config.logger)}
    variant = checksum_of(sorted(settings_of(Run(folder, module.report)).items()))  # as in tables
    with (
        at_most_threads(useful_threads(module.method, splits.train or splits.test, batch_size)),
        run_loggers(folder, as_dict(config) | {"run": run, "variant": variant}, **options) as logs,
    ):
        trainer.loggers = logs
        if is_first_process():
            print(f"Device: {run['device']}; CPU threads: {torch.get_num_threads()}", flush=True)
        if fit:
            started = time.monotonic()
            _fit(trainer, module, data, resume_from)
            module.report["seconds"]["training"] = round(time.monotonic() - started, 2)
            _select_weights(module, config.training.monitor)
        if not splits.val:
            module.method.eval().tune_without_labels(data.training_on_cpu())
        elif train or not config.checkpoint:
            module.method.eval().tune(data.validation_on_cpu())
        if train and trainer.is_global_zero:
            _save_best(module, folder)
        validated = trainer.validate(module, data, verbose=False) if splits.val else []
        module.report["objective"] = _objective(config, validated[0] if validated else {})
        if splits.test:
            trainer.test(module, data, verbose=False)
        _describe_test(module)
    return module.report


def _objective(config: DictConfig, validated: Mapping[str, float]) -> dict[str, Any]:
    """Its value is None if it is undefined, or no validation metric."""
    metric = config.training.monitor or _DEFAULT_OBJECTIVE
    value = validated.get(metric, math.nan)
    mode = config.training.mode
    return {"metric": metric, "mode": mode, "value": value if math.isfinite(value) else None}


def _describe_test(module: AssociationModule) -> None:
    if (scores := module.scores("test")) is None:  # as in all processes but the first
        return
    module.report["test_fingerprint"] = scores.truth.fingerprint
    scored = sum(batch.num_scenes for batch, _ in module.answers)
    if scored < (frames := module.splits.frame_counts()["test"]):
        warn(f"trainer.* limits the test split to {scored:,} of {frames:,} frames")


def _fit(
    trainer: Any, module: AssociationModule, data: SceneDataModule, resume_from: Path | None
) -> None:
    reporters = [callback for callback in trainer.callbacks if isinstance(callback, Reporter)]
    trainer.callbacks = [callback for callback in trainer.callbacks if callback not in reporters]
    done = None
    if resume_from:  # Lightning loads it only after the graphs are built, and those depend on it
        stored = read_checkpoint(resume_from)[1]
        module.load_state_dict(stored["state_dict"])
        done = stored.get("global_step")
    with flushed_denormals():
        trainer.fit(module, data, ckpt_path=resume_from)
    if trainer.global_step == done and trainer.is_global_zero:
        print("That run had finished, so nothing is left to train.", file=sys.stderr)
    if trainer.should_stop and trainer.current_epoch < trainer.max_epochs:
        say = note if trainer.early_stopping_callback else warn  # the other cause is max_time
        say(f"the training was stopped in epoch {trainer.current_epoch} of {trainer.max_epochs}")
    trainer.callbacks += reporters
    trainer.strategy.barrier()


def _select_weights(module: AssociationModule, monitor: str | None) -> None:
    if monitor and (best := module.folder / "best.ckpt").exists():
        module.load_state_dict(read_checkpoint(best)[1]["state_dict"])
    elif monitor:
        warn(f"no epoch was selected by {monitor}, so the results are those of the last weights")
    zero_vanished_weights(module.method)


def _save_best(module: AssociationModule, folder: Path) -> None:
    """The selected weights with their tuned values. A method without training has no others."""
    checkpoint = {"state_dict": module.state_dict()}
    module.header.stamp(checkpoint)
    write_checkpoint(folder / "best.ckpt", checkpoint)
    if not module.method.trainable:
        write_checkpoint(folder / "last.ckpt", checkpoint)


def _build_trainer(config: DictConfig, folder: Path, accelerator: str, fit: bool) -> Trainer:
    options = as_dict(config.trainer) | {"accelerator": accelerator}
    options |= process_options(options)
    options["plugins"] = [AtomicCheckpointIO(), *options.get("plugins", [])]
    built = instantiate(config.callbacks, _convert_="all")
    for name, callback in built.items():
        if callback and not isinstance(callback, Callback):
            fix = "switch it off with null, or give a _target_ that builds one"
            raise InputError(f"callbacks.{name} is not a Lightning Callback", fix)
    callbacks = [callback for callback in built.values() if callback]
    if fit:
        callbacks += checkpoint_callbacks(folder, config.training.monitor, config.training.mode)
    if options["enable_progress_bar"]:
        callbacks.append(RunProgressBar(config.training.monitor))
    arguments: dict[str, Any] = {
        "default_root_dir": folder,
        "callbacks": callbacks,
        "logger": False,
        "enable_checkpointing": fit,
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
        "use_distributed_sampler": False,
        **options,
    }
    # Deterministic mode would also fill every new tensor with NaN, as a debugging aid.
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    try:
        return Trainer(**arguments)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise InputError(f"the trainer cannot start ({error})", "correct trainer.*") from error


@contextmanager
def _plain_lightning() -> Iterator[None]:
    """Report Lightning's refusals as bad input, and drop its advice that does not apply here."""
    for name in ("lightning.pytorch", "lightning.fabric", "httpx", "httpx2"):  # and the hub's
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
