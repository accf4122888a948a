"""A run's recipe: everything that decides its weights, besides the method's own settings.

A folder resumes only a run that agrees in all of it: schedule, precision, number of devices,
starting weights, boxes, identities, calibration, features, and the code in the file of a method of
one's own. The data may move to another path, and another version of sgccca may resume it.
"""

import ast
import hashlib
import inspect
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from omegaconf import DictConfig
from torch import Tensor

from sgccca.core.recording import Recording
from sgccca.datamodules import Splits
from sgccca.experiment.settings import as_dict
from sgccca.methods import Method
from sgccca.methods.base import is_built_in
from sgccca.video.crops import check_footage

STARTING_WEIGHTS = "checksum of starting weights"
SOURCE = "checksum of the method's source file"
_TRAINER_KEYS = (
    "max_epochs",
    "max_steps",
    "limit_train_batches",
    "check_val_every_n_epoch",
    "precision",
    "gradient_clip_val",
    "accumulate_grad_batches",
)
# These say where a run works, what it shows, or when it pauses. Any other may change the weights.
_NEUTRAL_TRAINER_KEYS = (
    "accelerator",
    "deterministic",
    "devices",
    "enable_progress_bar",
    "limit_test_batches",
    "log_every_n_steps",
    "max_time",
    "profiler",
    "strategy",
)
_NEUTRAL_CALLBACKS = ("EarlyStopping", "Timer", "LearningRateMonitor", "DeviceStatsMonitor")


def recipe(config: DictConfig, method: Method, splits: Splits) -> dict[str, Any]:
    """`splits` have their given calibration. No path is part of it, so that data may move."""
    trainer = as_dict(config.trainer)
    devices, known = trainer["devices"], (*_TRAINER_KEYS, *_NEUTRAL_TRAINER_KEYS)
    start = config.checkpoint or method.ships_weights or "crops" in method.needs
    return {
        "split": as_dict(config.setup.split),
        "training": as_dict(config.training),
        **{f"trainer.{key}": trainer.get(key) for key in _TRAINER_KEYS},
        "trainer.devices": len(devices) if isinstance(devices, list) else devices,
        "trainer": {key: value for key, value in trainer.items() if key not in known},
        "callbacks": [c for c in as_dict(config.callbacks).values() if _may_change_weights(c)],
        "monitored family": as_dict(config.metrics).get(str(config.training.monitor).split("/")[0]),
        "start": "a checkpoint" if config.checkpoint else "new weights",
        STARTING_WEIGHTS: _checksum(method.state_dict().values()) if start else None,
        **data_checksums(splits, pictures="crops" in method.needs),
        **({"number of GPUs": torch.cuda.device_count()} if devices in ("auto", -1) else {}),
        **({} if is_built_in(method) else {SOURCE: _code(method)}),
    }


def data_checksums(splits: Splits, pictures: bool = False) -> dict[str, str]:
    """Boxes and cameras are rounded, since another processor may simulate other last digits."""
    recordings = [*splits.train, *splits.val, *splits.test]
    parts = {
        "boxes and identities": _boxes,
        "frames, times and scores": _fields,
        "calibration": _calibration,
        "features": lambda recording: [recording.embedding],
        **({"pictures": _pictures} if pictures else {}),
    }
    return {
        f"checksum of {name}": _checksum(values for r in recordings for values in part(r))
        for name, part in parts.items()
    }


def checksum_of(*values: object) -> str:
    """Of plain values."""
    return _checksum([repr(values).encode()])


def _code(method: Method) -> str | None:
    """Comments and layout do not count. A class that was typed into a notebook has no file."""
    try:
        source = Path(inspect.getfile(type(method))).read_bytes()
    except (OSError, TypeError):
        return None
    return checksum_of(ast.unparse(ast.parse(source)))


def _may_change_weights(callback: Any) -> bool:
    target = str(callback.get("_target_")) if isinstance(callback, dict) else "sgccca."
    return not (target.startswith("sgccca.") or target.endswith(_NEUTRAL_CALLBACKS))


def _boxes(recording: Recording) -> list[Tensor]:
    parts = recording.camera, recording.box.round(), recording.identity
    return [values.long() for values in parts if values is not None]


def _fields(recording: Recording) -> Iterator[Tensor]:
    for _, values in sorted(recording.fields().items()):
        yield _rounded(torch.from_numpy(values.astype(np.float64)), 4)


def _calibration(recording: Recording) -> Iterator[Tensor]:
    rig = recording.rig
    for matrix in (rig.homography, rig.projection):
        yield _rounded(matrix / matrix.abs().amax((1, 2), keepdim=True), 9)
    yield from (_rounded(values, 6) for values in (rig.size, rig.intrinsics, rig.distortion))
    if rig.fisheye.any():  # so that other rigs keep the checksums that their runs stored
        yield rig.fisheye


def _pictures(recording: Recording) -> Iterator[bytes]:
    return (plan.pictures.digest(plan.frame) for plan in check_footage(recording))


def _rounded(values: Tensor, decimals: int) -> Tensor:
    return values.nan_to_num().round(decimals=decimals) + 0.0  # the sum turns -0.0 into 0.0


def _checksum(parts: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Tensor):
            digest.update(part.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
        elif isinstance(part, bytes):
            digest.update(part)
    return digest.hexdigest()[:12]
