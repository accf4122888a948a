"""A run's configuration: refused early if it is unusable, and read as plain values."""

from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from sgccca.errors import InputError, require_between, require_choice
from sgccca.methods.checkpoint import read_checkpoint
from sgccca.utils.files import data_root

_PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")  # the others would also convert the geometry
_SHORT_PRECISIONS = {"32": "32-true", "bf16": "bf16-mixed", "16": "16-mixed"}

# Hydra reads "no" and "off" as text, which would count as true.
_SWITCHES = (
    "save_scores",
    "trainer.enable_progress_bar",
    "metrics.tracking.estimate_rate",
    "callbacks.stress.dustbin",
    "callbacks.stress.grid",
    "callbacks.stress.ablations",
    "callbacks.wandb.checkpoint",
    "setup.recordings.wildtrack_detections.clip",
    "setup.recordings.wildtrack_detections.ignore_outside",
)


def as_dict(config: DictConfig) -> dict[str, Any]:
    """Resolved built-in containers, which a `weights_only` checkpoint can hold."""
    content = OmegaConf.to_container(config, resolve=True)
    assert isinstance(content, dict)
    return {str(key): value for key, value in content.items()}


def check_and_resolve(config: DictConfig) -> None:
    """Check the plain values before any data is read, and turn the paths into what is opened."""
    _check_values(config)
    # Hydra reads a name such as 2024 as a number, and a shell leaves the ~ in data.rig=~/x alone.
    for key in ("checkpoint", "data.root", "data.rig"):
        if (value := OmegaConf.select(config, key)) not in (None, ""):
            OmegaConf.update(config, key, str(Path(str(value)).expanduser()))
    config.data.root = str(data_root(config.data.root))
    _check_setup(config)
    _keep_stored_split(config)
    # Under mixed precision, Lightning refuses to clip the gradients of a fused optimiser.
    clips = config.trainer.get("gradient_clip_val") and "16" in str(config.trainer.precision)
    if clips and OmegaConf.select(config, "training.optimizer.fused"):
        config.training.optimizer.fused = False


def _check_values(config: DictConfig) -> None:
    require_between("seed", config.seed, 0, 2**32 - 1)
    for key in ("trainer.max_epochs", "trainer.check_val_every_n_epoch", "training.batch_size"):
        require_between(key, OmegaConf.select(config, key), 1)
    precision = str(config.trainer.precision)
    require_choice("trainer.precision", _SHORT_PRECISIONS.get(precision, precision), _PRECISIONS)
    require_choice("data.calibration", config.data.calibration, ("given", "self"))
    if config.data.labels is not None:
        require_choice("data.labels", config.data.labels, ("given", "pseudo"))
    if config.data.least_confidence is not None and config.data.labels != "pseudo":
        raise InputError("data.least_confidence is for pseudo-labels", "add data.labels=pseudo")
    for key in _SWITCHES:
        if not isinstance(value := OmegaConf.select(config, key, default=False), int):
            raise InputError(f"{key} is {value!r}", "give true or false")
    if (value := config.trainer.get("deterministic")) not in (True, False, "warn", None):
        raise InputError(f"trainer.deterministic is {value!r}", "give true, false or warn")


def _check_setup(config: DictConfig) -> None:
    """Refuse settings that the setup would silently ignore."""
    name = config.setup.name
    if config.protocol != "held_out" and "protocol" not in config.setup.split:
        fix = "leave protocol out; it is for S1, S2 and S3"
        raise InputError(f'setup {name} has no protocol "{config.protocol}"', fix)
    reads_rig = "data.rig" in OmegaConf.to_yaml(config.setup)
    if reads_rig and not config.data.rig:
        raise InputError(f"setup={name} does not say which rig", "add data.rig=DIR")
    if config.data.rig and not reads_rig and HydraConfig.get().mode != RunMode.MULTIRUN:
        raise InputError(f"setup {name} does not read data.rig", "add setup=rig")


def _keep_stored_split(config: DictConfig) -> None:
    """Weights that a run resumes or is given keep their validation frames, unless others are typed.

    Any other validation frames would lie among those that the weights were trained on.
    """
    split, hydra = config.setup.split, HydraConfig.get()
    if "validation" not in split or "held_out" not in split:
        return
    own = (Path(hydra.runtime.output_dir, name) for name in ("last.ckpt", "best.ckpt"))
    path = next(filter(Path.exists, own), config.checkpoint)
    if path and not any("setup.split.validation=" in word for word in hydra.overrides.task):
        stored = read_checkpoint(Path(path))[0].recipe.get("split") or {}
        if stored.get("held_out") == split.held_out:
            split.validation = stored.get("validation", "last_tenth")
    if split.validation == "last_tenth":  # the function's default, which version 0.2 did not record
        with open_dict(split):
            del split.validation
