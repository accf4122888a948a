"""A run's recordings: read, encoded and split."""

from collections.abc import Iterable
from dataclasses import replace

import torch
from hydra.utils import instantiate
from omegaconf import DictConfig
from torch import nn

from sgccca.core.recording import Recording
from sgccca.core.scenes import warn_above_horizon
from sgccca.datamodules import Splits
from sgccca.errors import InputError, note, warn
from sgccca.ops.graphs import is_labelled
from sgccca.reid import load_encoder
from sgccca.reid.features import FeatureJob
from sgccca.reid.onnx_model import device_for
from sgccca.simulate.perturb import Perturbation


def load_splits(config: DictConfig, device: str = "cpu") -> Splits:
    """The splits with their given calibration. `device` runs the encoder."""
    recordings = _read(config)
    if config.encoder is not None:  # before splitting, so that all setups share one cache
        recordings = dict(
            zip(recordings, _embedded(config, recordings.values(), device), strict=True)
        )
    if all(recording.identity is None for recording in recordings.values()):
        return Splits(list(recordings.values()), [], [])
    return _split(config.setup.split, recordings)


def with_perturbed_test(config: DictConfig, splits: Splits, device: str = "cpu") -> Splits:
    """With the faults under `perturb`. Nothing that is trained or chosen has seen them."""
    faults = Perturbation(**{k: v for k, v in config.perturb.items() if v is not None})
    if faults == Perturbation(seed=faults.seed):
        return splits
    if not splits.test:
        cause = "perturb changes the test split alone, and data without labels have none"
        raise InputError(cause, "leave perturb out")
    if splits.validates_on_test:
        fix = "use protocol=held_out, with checkpoint= for a model that was trained otherwise"
        raise InputError("perturb changes the test split alone, and this run validates on it", fix)
    test = [faults(recording, index) for index, recording in enumerate(splits.test)]
    if config.encoder is not None and (faults.jitter or faults.false_boxes):
        test = _embedded(config, test, device)
    if not all(len(recording.labelled_frames) for recording in test):
        raise InputError("perturb leaves a test recording without boxes", "lower its values")
    return replace(splits, test=test)


def _embedded(config: DictConfig, recordings: Iterable[Recording], device: str) -> list[Recording]:
    torch.manual_seed(config.seed)  # a user's encoder may draw its weights
    encoder = _encoder(config.encoder)
    try:
        device_for(encoder, device)
    except InputError as error:  # torch trains there, but ONNX Runtime cannot use it
        warn(f"the encoder runs on the CPU, since {error}", lasting=False)
        device = "cpu"
    # Making a job checks its pictures, so the last set's fault does not wait for the others.
    jobs = [FeatureJob(recording, encoder, device=device) for recording in recordings]
    return [job.embedded() for job in jobs]


def _read(config: DictConfig) -> dict[str, Recording]:
    recordings = instantiate(config.setup.recordings, _convert_="all")
    if not isinstance(recordings, dict) or not all(
        isinstance(recording, Recording) for recording in recordings.values()
    ):
        fix = "give each name under it a _target_ that returns a Recording"
        raise InputError("setup.recordings does not give recordings by name", fix)
    for recording in recordings.values():
        labels = torch.zeros(0) if recording.identity is None else recording.identity
        if unlabelled := int((~is_labelled(labels)).sum()):
            note(
                f"{recording.name}: {unlabelled:,} of {len(recording):,} boxes are unlabelled, "
                "and count in neither loss nor score"
            )
        if config.data.calibration == "given":
            warn_above_horizon(recording)
    return recordings


def _split(setting: DictConfig, recordings: dict[str, Recording]) -> Splits:
    fix = "write it as the files in conf/setup do"
    try:
        splits = instantiate(setting, _partial_=True, _convert_="all")(recordings)
    except TypeError as error:
        raise InputError(f"setup.split cannot be applied ({error})", fix) from error
    if not isinstance(splits, Splits):
        raise InputError(f"setup.split gives a {type(splits).__name__}", fix)
    for recording in (*splits.val, *splits.test):
        if recording.identity is None:
            fix = "add an id column, or let setup.split use it for training alone"
            raise InputError("has no identities to score against", fix, recording.name)
    for name in ("val", "test"):
        if not any(len(recording.labelled_frames) for recording in getattr(splits, name)):
            raise InputError(f"the {name} split has no labelled frame", "change setup.split")
    if not any(len(recording.with_shared_people()) for recording in splits.val):
        warn(
            "no validation frame shows one person in two cameras, so the choice of the epoch and "
            "of any limit means nothing; change setup.split"
        )
    return splits


def _encoder(setting: DictConfig | str) -> nn.Module:
    if not isinstance(setting, DictConfig):
        return load_encoder(str(setting))
    encoder = instantiate(setting, _convert_="all")
    if not isinstance(encoder, nn.Module):
        fix = "give a SPEC, or a _target_ that returns an nn.Module"
        raise InputError(f"encoder gives a {type(encoder).__name__}", fix)
    return encoder
