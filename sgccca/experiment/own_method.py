"""Lets `package.module:Class` stand for a method or a tracker, as the name of a YAML file does."""

from collections.abc import Sequence
from typing import Any

from hydra.core.config_store import ConfigStore

_TRAINING = {"batch_size": 16, "optimizer": {"_target_": "torch.optim.Adam", "lr": 1e-3}}
_FURTHER = {"method": {"training": _TRAINING}, "tracker": {}}
_JOB = "${hydra.job.num}-${setup.name}-CLASS-seed${seed}"


def register_named_classes(words: Sequence[str]) -> None:
    """Give each class that the command line names the configuration that its file would hold."""
    for group, _, specs in (word.partition("=") for word in words):
        for spec in (spec for spec in specs.split(",") if group in _FURTHER and ":" in spec):
            node: dict[str, Any] = {group: {"_target_": spec.replace(":", ".")}, **_FURTHER[group]}
            if group == "method":  # Windows allows no colon in a folder's name
                node["hydra"] = {"sweep": {"subdir": _JOB.replace("CLASS", spec.split(":")[-1])}}
            ConfigStore.instance().store(spec, node, group=group, package="_global_")
