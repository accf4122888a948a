"""Lets `method=package.module:Class` stand where the name of a YAML file would."""

from collections.abc import Sequence

from hydra.core.config_store import ConfigStore

_TRAINING = {"batch_size": 16, "optimizer": {"_target_": "torch.optim.Adam", "lr": 1e-3}}


def register_named_classes(words: Sequence[str]) -> None:
    """Give each class that the command line names the configuration that its file would hold."""
    named = (word.removeprefix("method=") for word in words if word.startswith("method="))
    for spec in (spec for specs in named for spec in specs.split(",") if ":" in spec):
        node = {"method": {"_target_": spec.replace(":", ".")}, "training": _TRAINING}
        ConfigStore.instance().store(spec, node, group="method", package="_global_")
