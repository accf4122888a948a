"""Every method that has a YAML, and a recording with all that any of them needs."""

from functools import cache
from importlib.resources import files

import torch

from sgccca.methods import method_class
from sgccca.simulate import simulate

CONFIGS = {file.stem: file for file in (files("sgccca.conf") / "method").iterdir()}


@cache
def scenes_for_all():
    return simulate(0, 24, projection=True, appearance=0.7)


def built(name):
    torch.manual_seed(0)
    cls = method_class(name)
    return cls(**cls.settings_for(scenes_for_all())).eval()


@torch.no_grad()
def run(method, batch):
    return method(method.connect(batch))
