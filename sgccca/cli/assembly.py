"""Builds a run's data and method from its configuration."""

import inspect
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.utils import get_class, instantiate
from omegaconf import DictConfig, OmegaConf
from torch import nn

from sgccca.checkpoint import Header, build_method, load_method, read_checkpoint
from sgccca.datamodules import Splits, with_recovered_rigs
from sgccca.errors import InputError, require_choice, warn
from sgccca.methods import Method
from sgccca.recording import Recording
from sgccca.reid import load_encoder
from sgccca.reid.features import FeatureJob
from sgccca.scenes import warn_above_horizon


def plain(config: DictConfig) -> dict[str, Any]:
    """Resolved built-in containers, which a `weights_only` checkpoint can hold."""
    content = OmegaConf.to_container(config, resolve=True)
    assert isinstance(content, dict)
    return {str(key): value for key, value in content.items()}


def load_splits(config: DictConfig) -> Splits:
    if config.protocol != "held_out" and "protocol" not in config.setup.split:
        cause = f'setup {config.setup.name} has no protocol "{config.protocol}"'
        raise InputError(cause, "leave protocol out; it is for S1, S2 and S3")
    require_choice("data.calibration", config.data.calibration, ("given", "self"))
    recordings: dict[str, Recording] = instantiate(config.setup.recordings, _convert_="all")
    for recording in recordings.values():
        if recording.identity is None:
            fix = "add an id column, or use sgccca associate, which needs no labels"
            raise InputError("has no identities to score against", fix, recording.name)
        if config.data.calibration == "given":
            warn_above_horizon(recording)
    if config.encoder is not None:  # before splitting, so that all setups share one cache
        encoder = _encoder(config.encoder)
        # Making a job checks its pictures, so the last set's fault does not wait for the others.
        jobs = {name: FeatureJob(recording, encoder) for name, recording in recordings.items()}
        recordings = {name: job.embedded() for name, job in jobs.items()}
    splits = instantiate(config.setup.split, _partial_=True, _convert_="all")(recordings)
    if not any(len(recording.with_shared_people()) for recording in splits.val):
        warn(
            "no validation frame shows one person in two cameras, so the choice of the epoch and "
            "of any limit means nothing; change setup.split"
        )
    return with_recovered_rigs(splits, config.seed) if config.data.calibration == "self" else splits


def _encoder(setting: DictConfig | str) -> nn.Module:
    if not isinstance(setting, DictConfig):
        return load_encoder(str(setting))
    encoder = instantiate(setting, _convert_="all")
    if not isinstance(encoder, nn.Module):
        fix = "give a SPEC, or a _target_ that returns an nn.Module"
        raise InputError(f"encoder gives a {type(encoder).__name__}", fix)
    return encoder


def configured_method(config: DictConfig, sample: Recording) -> tuple[Method, dict[str, Any]]:
    """The method with its initial weights, and all its constructor's arguments."""
    settings = plain(config.method)
    cls = _method_class(settings.pop("_target_"))
    # Defaults are stored too, so that a checkpoint outlives a change to them.
    defaults = {
        name: parameter.default
        for name, parameter in inspect.signature(cls).parameters.items()
        if parameter.default is not parameter.empty
    }
    settings = defaults | cls.settings_for(sample) | settings
    return build_method(cls, settings), settings


def _method_class(target: str) -> type[Method]:
    fix = "name a Method class on Python's path"
    try:
        cls = get_class(target)
    except (ImportError, ValueError) as error:
        cause = f"method._target_ cannot be imported ({error.__cause__ or error})"
        raise InputError(cause, fix) from error
    if not issubclass(cls, Method):
        raise InputError(f"method._target_ {target} is not a Method", fix)
    if "name" not in vars(cls):  # its results and checkpoints would pass for its parent's
        raise InputError(f"{target} has no name of its own", 'give the class name = "..."')
    return cls


def stored_method(config: DictConfig, sample: Recording) -> tuple[Method, Header]:
    """The method in `config.checkpoint`, with any `method.*` values of the command line."""
    path = Path(config.checkpoint)
    header, _ = read_checkpoint(path)
    keys = [word.lstrip("+").partition("=")[0] for word in HydraConfig.get().overrides.task]
    if "method" in keys and _method_class(config.method._target_).name != header.method:
        fix = f"use method={header.method}, or another checkpoint"
        raise InputError(f"holds method {header.method}", fix, path)
    changes = {k: v for k, v in plain(config.method).items() if f"method.{k}" in keys}
    method = load_method(path, **changes)
    trained_on, given = header.run.get("features"), method.features(sample)
    if trained_on != given:
        warn(f"{path} was trained on {trained_on} features, and now gets {given} features")
    return method, Header(header.method, header.settings | changes, header.run, header.recipe)
