"""Lets a model load the weights that were stored before its layers were renamed."""

from functools import partial
from typing import Any

from torch import nn


def accept_former_names(module: nn.Module, names: dict[str, str]) -> None:
    """`names` maps former names of the module's own layers and buffers to the present ones."""
    module.register_load_state_dict_pre_hook(partial(_rename, names))


def _rename(names: dict[str, str], _: nn.Module, state: dict[str, Any], at: str, *__: Any) -> None:
    for key in [key for key in state if key.startswith(at)]:
        layer, dot, rest = key.removeprefix(at).partition(".")
        state[at + names.get(layer, layer) + dot + rest] = state.pop(key)
