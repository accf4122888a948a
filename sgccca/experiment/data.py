"""A run's recordings: read, encoded and split."""

import sys

from hydra.utils import instantiate
from omegaconf import DictConfig
from torch import nn

from sgccca.core.recording import Recording
from sgccca.core.scenes import warn_above_horizon
from sgccca.datamodules import Splits
from sgccca.errors import InputError, warn
from sgccca.ops.graphs import is_labelled
from sgccca.reid import load_encoder
from sgccca.reid.features import FeatureJob
from sgccca.reid.onnx_model import device_for


def load_splits(config: DictConfig, device: str = "cpu") -> Splits:
    """The splits with their given calibration. `device` runs the encoder."""
    recordings = _read(config)
    if config.encoder is not None:  # before splitting, so that all setups share one cache
        encoder = _encoder(config.encoder)
        # Making a job checks its pictures, so the last set's fault does not wait for the others.
        try:
            device_for(encoder, device)
        except InputError as error:  # torch trains there, but ONNX Runtime cannot use it
            warn(f"the encoder runs on the CPU, since {error}", lasting=False)
            device = "cpu"
        jobs = {name: FeatureJob(r, encoder, device=device) for name, r in recordings.items()}
        recordings = {name: job.embedded() for name, job in jobs.items()}
    return _split(config.setup.split, recordings)


def _read(config: DictConfig) -> dict[str, Recording]:
    recordings = instantiate(config.setup.recordings, _convert_="all")
    if not isinstance(recordings, dict) or not all(
        isinstance(recording, Recording) for recording in recordings.values()
    ):
        fix = "give each name under it a _target_ that returns a Recording"
        raise InputError("setup.recordings does not give recordings by name", fix)
    for recording in recordings.values():
        if recording.identity is None:
            fix = "add an id column, or use sgccca associate, which needs no labels"
            raise InputError("has no identities to score against", fix, recording.name)
        if unlabelled := int((~is_labelled(recording.identity)).sum()):
            print(
                f"{recording.name}: {unlabelled:,} of {len(recording):,} boxes are unlabelled, "
                "and count in neither loss nor score",
                file=sys.stderr,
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
