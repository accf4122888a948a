"""One run of `train` or `evaluate`: fit, select, test and report."""

from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from lightning import Trainer, seed_everything
from omegaconf import DictConfig, OmegaConf

from sgccca.datamodules import SceneDataModule
from sgccca.experiment.data import load_splits
from sgccca.experiment.module import build_module
from sgccca.experiment.resume import resume_point
from sgccca.experiment.settings import as_dict, settle
from sgccca.experiment.summary import print_run
from sgccca.experiment.trainer import build_trainer, plain_lightning
from sgccca.io.runs import write_metrics
from sgccca.lightning_modules import AssociationModule, run_loggers
from sgccca.methods.checkpoint import read_checkpoint, write_checkpoint
from sgccca.utils.files import write_text


def run_experiment(config: DictConfig, train: bool) -> None:
    folder = Path(HydraConfig.get().runtime.output_dir)
    settle(config)
    seed_everything(config.seed, verbose=False)  # a user's encoder may draw its weights
    splits = load_splits(config)
    seed_everything(config.seed, verbose=False)  # whatever loading drew, the weights are the same
    module = build_module(config, splits, train)
    data = SceneDataModule(splits, module.method, config.training.batch_size, config.seed)
    run = module.header.run
    fit = train and module.method.trainable
    resume_from = resume_point(folder, module.header, train)

    write_text(folder / "config.yaml", OmegaConf.to_yaml(config, resolve=True))
    name = f"{run['method']}-{run['setup']}-seed{run['seed']}"
    options = {"name": name, "job_type": "train" if train else "evaluate", **as_dict(config.logger)}
    with (
        plain_lightning(),
        run_loggers(folder, as_dict(config) | {"run": run}, **options) as loggers,
    ):
        trainer = build_trainer(config, folder, loggers, fit)
        if fit:
            trainer.fit(module, data, ckpt_path=resume_from)
            if config.training.monitor:
                _load_best(trainer, module, folder)
        if train or not config.checkpoint:
            module.method.eval().tune(data.validation_on_cpu())
        if train and trainer.is_global_zero:
            _save_best(module, folder)
        trainer.validate(module, data, verbose=False)
        trainer.test(module, data, verbose=False)
        if trainer.is_global_zero:
            write_metrics(folder, module.report)
    if trainer.is_global_zero:
        print_run(module.report, folder)


def _load_best(trainer: Trainer, module: AssociationModule, folder: Path) -> None:
    """If no epoch was validated there is no best, and the last weights stay."""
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
