"""Whether an output folder holds this run, another one, or none."""

import hashlib
import sys
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from sgccca.datamodules import Splits
from sgccca.errors import InputError
from sgccca.experiment.settings import as_dict
from sgccca.methods.checkpoint import Header, read_checkpoint

_TRAINER_KEYS = (
    "max_epochs",
    "max_steps",
    "limit_train_batches",
    "check_val_every_n_epoch",
    "precision",
    "gradient_clip_val",
    "accumulate_grad_batches",
)


def recipe(config: DictConfig, splits: Splits) -> dict[str, Any]:
    """What decides the weights, besides the method's settings. Data may move between attempts."""
    trainer = as_dict(config.trainer)
    devices = trainer["devices"]
    return {
        "split": as_dict(config.setup.split),
        "training": as_dict(config.training),
        **{f"trainer.{key}": trainer.get(key) for key in _TRAINER_KEYS},
        "trainer.devices": len(devices) if isinstance(devices, list) else devices,
        "start": "a checkpoint" if config.checkpoint else "new weights",
        "checksum of boxes and identities": _checksum(splits),
    }


def _checksum(splits: Splits) -> str:
    digest = hashlib.sha256()
    for recording in (*splits.train, *splits.val, *splits.test):
        # Whole pixels, since another processor may round a simulated box differently.
        for values in (recording.camera, recording.box.round(), recording.identity):
            assert values is not None
            digest.update(values.long().numpy().tobytes())
    return digest.hexdigest()[:12]


def resume_point(folder: Path, header: Header, train: bool) -> Path | None:
    """The last checkpoint of this same run, if the folder has one. Another run's is an error."""
    last, best = folder / "last.ckpt", folder / "best.ckpt"
    if not train and last.exists():
        fix = "choose another output_dir, so that its results are kept"
        raise InputError("holds a training run", fix, folder)
    for path in (last, best):
        if train and path.exists():
            _require_same_run(path, header)
    if not last.exists():
        return None
    print(f"Resuming from {last}", file=sys.stderr)
    return last


def _require_same_run(path: Path, header: Header) -> None:
    before, now = (h.run | h.settings | h.recipe for h in (read_checkpoint(path)[0], header))
    for key, value in now.items():
        if before.get(key, value) != value:
            raise InputError(
                f"belongs to a run whose {key} is {before[key]}, not {value}",
                "repeat that run's arguments to resume it, or choose another output_dir",
                path,
            )
