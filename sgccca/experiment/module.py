"""A run's method, new or from a checkpoint, inside the module that Lightning runs."""

import inspect
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.utils import get_class, instantiate
from omegaconf import DictConfig

from sgccca.core.recording import Recording
from sgccca.datamodules import Splits
from sgccca.errors import InputError, warn
from sgccca.experiment.provenance import about_weights, history
from sgccca.experiment.recipe import SOURCE, STARTING_WEIGHTS, recipe
from sgccca.experiment.settings import as_dict
from sgccca.lightning_modules import AssociationModule
from sgccca.methods import Method, build_method
from sgccca.methods.base import is_built_in
from sgccca.methods.building import named_class
from sgccca.methods.checkpoint import Header, load_method, read_checkpoint
from sgccca.tracking import TrackingMethod
from sgccca.tracking.building import build_tracker


def build_module(
    config: DictConfig, splits: Splits, given: Splits, train: bool
) -> AssociationModule:
    """`given` are the `splits` as they were before any self-calibration."""
    sample, stored = (splits.test or splits.train)[0], None
    if config.checkpoint:
        method, stored, settings = _stored_method(config, sample)
        cls = type(method)
        # The saved configuration then describes the method that ran, and not the default one.
        config.method = {"_target_": f"{cls.__module__}.{cls.__qualname__}", **settings}
    else:
        method, settings = _configured_method(config, sample)
    _require_runnable(config, method, splits, train)

    run: dict[str, Any] = {
        "method": method.name,
        "setup": config.setup.name,
        "protocol": splits.protocol,
        "features": method.features(sample),
        "calibration": config.data.calibration,
        "seed": config.seed,
        "frames": splits.frame_counts(),
        **({"labels": "pseudo"} if config.data.labels == "pseudo" else {}),
    }
    if stored is not None:
        run |= about_weights(stored, run, given)
    past = history(method, given, config.data.rig, stored)
    module = AssociationModule(
        method.train(),
        Header(method.name, settings, run, _recipe_as_begun(config, method, given), past),
        optimizer=instantiate(config.training.optimizer, _partial_=True, _convert_="all"),
        scheduler=instantiate(config.training.scheduler, _partial_=True, _convert_="all"),
        seed=config.seed,
        compile=config.compile,
        tracker=configured_tracker(config),
    )
    if config.metrics.get("tracking") or "labels" in run:
        module.report["tracker"] = {"name": module.tracker.name}
    if stored is not None:
        module.report["checkpoint"] = _made_with(stored, module.header)
    elif settings.get("shipped_weights"):  # which differ between releases
        module.report["shipped_weights"] = module.header.recipe[STARTING_WEIGHTS]
    if source := module.header.recipe.get(SOURCE):  # so that studies keep its versions apart
        module.report["method_source"] = source
    return module


def _require_runnable(config: DictConfig, method: Method, splits: Splits, train: bool) -> None:
    if not splits.test and not (train and method.trainable):
        fix = "add an id column, or use sgccca associate, which needs no labels"
        raise InputError("has no identities to score against", fix, splits.train[0].name)
    unlabelled = [recording for recording in splits.train if recording.identity is None]
    if train and unlabelled and "identity" in method.needs:
        fix = "add an id column, or data.labels=pseudo to train on the tracker's answers"
        cause = f"has no identities, which method {method.name} is trained on"
        raise InputError(cause, fix, unlabelled[0].name)
    if method.trainable and not (train or config.checkpoint or method.ships_weights):
        fix = "add checkpoint=DIR/best.ckpt, or train it first"
        raise InputError(f"method {method.name} has no weights to evaluate", fix)
    if train and method.trainable and str(config.training.monitor).startswith("tracking/"):
        fix = "monitor another family, and choose tracker.* with evaluate and the checkpoint"
        raise InputError("tracks are scored after the training, so they select no epoch", fix)
    # A method that was named has been checked against the checkpoint.
    named = any(word.startswith("method=") for word in HydraConfig.get().overrides.task)
    configured = named or HydraConfig.get().runtime.choices["method"] == method.name
    if train and config.checkpoint and not configured:
        fix = f"add method={method.name}, which sets its optimiser"
        raise InputError(f"holds method {method.name}", fix, config.checkpoint)
    recordings = [*(splits.train if train else []), *splits.val, *splits.test]
    if "one_rig" in method.needs and len({recording.rig for recording in recordings}) > 1:
        cause = f"method {method.name} learns one rig, and setup {config.setup.name} has several"
        raise InputError(cause, "use wildtrack, mvor, terrace_video or your own rig")
    for recording in recordings:
        method.check_inputs(recording)


def _configured_method(config: DictConfig, sample: Recording) -> tuple[Method, dict[str, Any]]:
    """The method with its initial weights, and all its constructor's arguments."""
    settings = as_dict(config.method)
    cls = _method_class(settings.pop("_target_"))
    # Defaults are stored too, so that a checkpoint outlives a change to them.
    defaults = {
        name: parameter.default
        for name, parameter in inspect.signature(cls).parameters.items()
        if parameter.default is not parameter.empty
    }
    settings = defaults | cls.settings_for(sample) | settings
    return build_method(cls, settings), settings


def _recipe_as_begun(config: DictConfig, method: Method, splits: Splits) -> dict[str, Any]:
    """A run that resumes began with the shipped weights of its own release, and needs no others."""
    now = recipe(config, method, splits)
    last = Path(HydraConfig.get().runtime.output_dir, "last.ckpt")
    if method.ships_weights and is_built_in(method) and not config.checkpoint and last.exists():
        begun = read_checkpoint(last)[0].recipe
        now[STARTING_WEIGHTS] = begun.get(STARTING_WEIGHTS, now[STARTING_WEIGHTS])
    return now


def configured_tracker(config: DictConfig) -> TrackingMethod:
    settings = as_dict(config.tracker)
    return build_tracker(":".join(settings.pop("_target_").rsplit(".", 1)), settings)


def _method_class(target: str) -> type[Method]:
    fix = "name a Method class on Python's path"
    try:
        cls = get_class(target)
    except (ImportError, ValueError) as error:
        cause = f"method._target_ cannot be imported ({error.__cause__ or error})"
        raise InputError(cause, fix) from error
    return named_class(cls)


def _stored_method(config: DictConfig, sample: Recording) -> tuple[Method, Header, dict[str, Any]]:
    """The method in `config.checkpoint`, its header, and its settings with any `method.*` given."""
    path = Path(config.checkpoint)
    header, _ = read_checkpoint(path)
    keys = [word.lstrip("+").partition("=")[0] for word in HydraConfig.get().overrides.task]
    named = (
        _method_class(config.method._target_) if {"method", "method._target_"} & {*keys} else None
    )
    if named and named.name != header.method:
        fix = f"use method={header.method}, or another checkpoint"
        raise InputError(f"holds method {header.method}", fix, path)
    changes = {k: v for k, v in as_dict(config.method).items() if f"method.{k}" in keys}
    changes.pop("_target_", None)
    method = load_method(path, method=named, **changes)
    trained_on, given = header.run.get("features"), method.features(sample)
    if trained_on != given:
        warn(f"the checkpoint was trained on {trained_on} features, and now gets {given} features")
    return method, header, header.settings | changes


def _made_with(stored: Header, own: Header) -> dict[str, Any]:
    """How a checkpoint was trained, and where else its run differed from this one.

    Studies group by this, so it holds nothing that depends on the seed.
    """

    def differing(before: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in before.items() if now.get(key, value) != value}

    trained = (stored.recipe.get("training") or {}).get("optimizer")
    schedule = {k: v for k, v in stored.recipe.items() if k.startswith(("train", "start"))}
    data = {k: v for k, v in stored.recipe.items() if k.startswith(("checksum", "split"))}
    data.pop(STARTING_WEIGHTS, None)
    about = {key: stored.run.get(key) for key in ("protocol", "features", "calibration")}
    return {
        **(schedule if trained else {}),
        "method": differing(stored.settings, own.settings),
        **differing(about, own.run),
        **({"labels": stored.run["labels"]} if "labels" in stored.run else {}),
        **differing(data, own.recipe),
    }
