"""A simulated square as a rig, and what its people truly did."""

import json
from dataclasses import replace

import numpy as np
import yaml

from sgccca.io.own_rig.writer import write_rig
from sgccca.simulate import simulate

HALVES = {
    "west": [[-30, -30], [0, -30], [0, 30], [-30, 30]],
    "east": [[0, -30], [30, -30], [30, 30], [0, 30]],
}
MIDDLE = [[0, -30], [0, 30]]  # the east is on its right


def square(frames=60, **conditions):
    return simulate(0, frames, cameras=3, fps=2, people=4, **conditions)


def saved(recording, folder, **keys):
    write_rig(replace(recording, identity=None), folder)
    edit(folder, **keys)


def as_filmed(truth, names):
    """The true cameras of `filmed`, for a rig.yaml."""
    shrink = np.diag([*(truth.rig.size[0].numpy() / (192, 108)), 1])
    world = truth.rig.reframed(-truth.rig.origin[0]).homography.numpy() @ shrink
    return {
        n: {"video": f"{n}.mp4", "homography": own.tolist()}
        for n, own in zip(names, world, strict=True)
    }


def edit(folder, **keys):
    """Set keys of its rig.yaml; None removes one."""
    file = folder / "rig.yaml"
    rig = yaml.safe_load(file.read_text("utf-8")) | keys
    file.write_text(yaml.safe_dump({k: v for k, v in rig.items() if v is not None}), "utf-8")


def ran(sgccca, *words):
    """What `--json` says, and the steps that were done."""
    status, said, errors = sgccca("run", *words, "--json")
    assert status == 0, errors
    result = json.loads(said)
    return result, [name for name, step in result["steps"].items() if not step["reused"]]
