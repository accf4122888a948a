"""Refuses a run's unusable settings before any data is read."""

from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from sgccca.errors import InputError, require_between, require_choice
from sgccca.files import data_root

_PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")  # the others would also convert the geometry
_SHORT_PRECISIONS = {"32": "32-true", "bf16": "bf16-mixed", "16": "16-mixed"}


def settle(config: DictConfig) -> None:
    """Check the plain values, and turn the paths into what is opened."""
    require_between("seed", config.seed, 0, 2**32 - 1)
    for key in ("trainer.max_epochs", "trainer.check_val_every_n_epoch", "training.batch_size"):
        require_between(key, OmegaConf.select(config, key), 1)
    precision = str(config.trainer.precision)
    require_choice("trainer.precision", _SHORT_PRECISIONS.get(precision, precision), _PRECISIONS)
    if not isinstance(config.save_scores, int):
        raise InputError(f"save_scores is {config.save_scores!r}", "give true or false")

    # Hydra reads a name such as 2024 as a number, and a shell leaves the ~ in data.rig=~/x alone.
    for key in ("checkpoint", "data.root", "data.rig"):
        if (value := OmegaConf.select(config, key)) not in (None, ""):
            OmegaConf.update(config, key, str(Path(str(value)).expanduser()))
    config.data.root = str(data_root(config.data.root))

    reads_rig = "data.rig" in OmegaConf.to_yaml(config.setup)
    if reads_rig and not config.data.rig:
        raise InputError(f"setup={config.setup.name} does not say which rig", "add data.rig=DIR")
    if config.data.rig and not reads_rig and HydraConfig.get().mode != RunMode.MULTIRUN:
        raise InputError(f"setup {config.setup.name} does not read data.rig", "add setup=rig")
