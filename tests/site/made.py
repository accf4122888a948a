"""A simulated square as a rig, and what its people truly did."""

import json
from dataclasses import replace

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
