"""One run of `train` or `evaluate`: fit, select, test and report."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.utils import instantiate
from lightning import Trainer, seed_everything
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from lightning.pytorch.utilities.warnings import PossibleUserWarning
from omegaconf import DictConfig, OmegaConf

from sgccca.checkpoint import Header, read_checkpoint, write_checkpoint
from sgccca.cli.assembly import configured_method, load_splits, plain, stored_method
from sgccca.cli.resume import recipe, resume_point
from sgccca.cli.run_settings import settle
from sgccca.cli.run_table import print_run
from sgccca.datamodules import SceneDataModule, Splits
from sgccca.errors import InputError, warn
from sgccca.files import write_json, write_text
from sgccca.lightning_modules import (
    AssociationModule,
    AtomicCheckpointIO,
    RunProgressBar,
    checkpoint_callbacks,
    run_loggers,
)

METRICS_FORMAT = 1


def run_experiment(config: DictConfig, train: bool) -> None:
    folder = Path(HydraConfig.get().runtime.output_dir)
    settle(config)
    seed_everything(config.seed, verbose=False)  # a user's encoder may draw its weights
    splits = load_splits(config)
    seed_everything(config.seed, verbose=False)
    module = _build_module(config, splits, train)
    data = SceneDataModule(splits, module.method, config.training.batch_size, config.seed)
    run = module.report["run"]
    fit = train and module.method.trainable
    resume_from = resume_point(folder, module.header, train)

    write_text(folder / "config.yaml", OmegaConf.to_yaml(config, resolve=True))
    name = f"{run['method']}-{run['setup']}-seed{run['seed']}"
    options = {"name": name, "job_type": "train" if train else "evaluate", **plain(config.logger)}
    with (
        _quiet_lightning(),
        run_loggers(folder, plain(config) | {"run": run}, **options) as loggers,
    ):
        trainer = _build_trainer(config, folder, loggers, fit)
        if fit:
            trainer.fit(module, data, ckpt_path=resume_from)
            _load_selected(trainer, module, folder)
        if train or not config.checkpoint:
            module.method.eval().tune(data.validation_on_cpu())
        if train and trainer.is_global_zero:
            _save_best(module, folder)
        trainer.validate(module, data, verbose=False)
        trainer.test(module, data, verbose=False)
        if trainer.is_global_zero:
            write_json(folder / "metrics.json", module.report)
    if trainer.is_global_zero:
        print_run(module.report, folder)


def _build_module(config: DictConfig, splits: Splits, train: bool) -> AssociationModule:
    sample = splits.test[0]
    stored = None
    if config.checkpoint:
        method, stored = stored_method(config, sample)
        settings, cls = stored.settings, type(method)
        # The saved configuration then describes the method that ran, and not the default one.
        config.method = {"_target_": f"{cls.__module__}.{cls.__qualname__}", **settings}
    else:
        method, settings = configured_method(config, sample)
    if method.trainable and not (train or stored or method.ships_weights):
        fix = "add checkpoint=DIR/best.ckpt, or train it first"
        raise InputError(f"method {method.name} has no weights to evaluate", fix)
    recordings = [*(splits.train if train else []), *splits.val, *splits.test]
    if "one_rig" in method.needs and len({id(recording.rig) for recording in recordings}) > 1:
        cause = f"method {method.name} learns one rig, and setup {config.setup.name} has several"
        raise InputError(cause, "use wildtrack, mvor, terrace_video or your own rig")
    for recording in recordings:
        method.check_inputs(recording)

    run: dict[str, Any] = {
        "method": method.name,
        "setup": config.setup.name,
        "protocol": splits.protocol,
        "features": method.features(sample),
        "calibration": config.data.calibration,
        "seed": config.seed,
        "frames": splits.frame_counts(),
    }
    if stored is not None:
        run |= _provenance(stored, run, config.checkpoint)
    if train and stored and HydraConfig.get().runtime.choices["method"] != method.name:
        fix = f"add method={method.name}, which sets its optimiser"
        raise InputError(f"holds method {method.name}", fix, config.checkpoint)

    module = AssociationModule(
        method.train(),
        Header(method.name, settings, run, recipe(config, splits)),
        optimizer=instantiate(config.training.optimizer, _partial_=True, _convert_="all"),
        scheduler=instantiate(config.training.scheduler, _partial_=True, _convert_="all"),
        seed=config.seed,
    )
    module.report = {"format": METRICS_FORMAT, "run": run, **module.report}
    return module


def _provenance(stored: Header, run: dict[str, Any], checkpoint: str) -> dict[str, Any]:
    """What a run must say of the weights that it was given."""
    trained_on = {key: stored.run.get(key) for key in ("setup", "protocol", "seed")}
    if trained_on["setup"] != run["setup"]:
        warn(
            f"{checkpoint} was trained on setup {trained_on['setup']}; make sure that it has not "
            f"seen the test data of {run['setup']}"
        )
    elif trained_on["protocol"] == "paper" != run["protocol"]:
        warn(f"{checkpoint} was selected on these test data, so the results say protocol paper")
        return {"trained_on": trained_on, "protocol": "paper"}
    return {"trained_on": trained_on}


def _build_trainer(config: DictConfig, folder: Path, loggers: list[Logger], fit: bool) -> Trainer:
    options = plain(config.trainer)
    if options["accelerator"] == "auto":  # Lightning's own choice may be MPS, which lacks float64
        options["accelerator"] = "cuda" if torch.cuda.is_available() else "cpu"
    callbacks = [c for c in instantiate(config.callbacks, _convert_="all").values() if c]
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


def _load_selected(trainer: Trainer, module: AssociationModule, folder: Path) -> None:
    """The best weights. Where nothing was monitored, the last ones stay."""
    trainer.strategy.barrier()
    if (best := folder / "best.ckpt").exists():
        module.load_state_dict(read_checkpoint(best)[1]["state_dict"])


def _save_best(module: AssociationModule, folder: Path) -> None:
    """The selected weights with their tuned values. A method without training has no others."""
    checkpoint = {"state_dict": module.state_dict()}
    module.header.stamp(checkpoint)
    write_checkpoint(folder / "best.ckpt", checkpoint)
    if not module.method.trainable:
        write_checkpoint(folder / "last.ckpt", checkpoint)


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Drop advice that does not apply, such as more loader workers for data held in memory."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings("ignore", "Checkpoint directory .* exists and is not empty")
        warnings.filterwarnings("ignore", ".*LeafSpec")
        yield
