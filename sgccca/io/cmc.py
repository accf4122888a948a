"""The Curtin Multi-Camera recordings (Ong et al. 2020), as rigs with a truth on the floor.

`truth.csv` has `frame,id,ground_x,ground_y`, for people within 2.03 ≤ x ≤ 6.3 and 0 ≤ y ≤ 3.41 m.
The boxes get their identities from those positions, as in `sgccca label`. So they are
model-labelled, which may favour geometric methods. FairMOT was probably fine-tuned in this room.
"""

from dataclasses import replace
from pathlib import Path

import torch

from sgccca.core.recording import Recording
from sgccca.errors import InputError
from sgccca.io.ground_truth import Area
from sgccca.io.own_rig import read_rig
from sgccca.io.scores.detection_table import DetectionTable
from sgccca.io.scores.labelling import identities_from

LABELLED_AREA = Area(2.03, 0.0, 6.3, 3.41)


def cmc(root: Path, rig: str) -> Recording:
    """A detector's boxes in the folder `rig`, with the identities of its `truth.csv`."""
    if not (folder := Path(root) / str(rig)).is_dir():
        fix = "set data.root to a folder that has it; docs/data.md says what it holds"
        raise InputError(f"has no rig {rig}", fix, root)
    recording, truth = read_rig(folder, everything=True), DetectionTable.read(folder / "truth.csv")
    found = DetectionTable.read(folder)
    identity = identities_from(found, truth, recording, LABELLED_AREA)[0]
    return replace(recording, identity=torch.from_numpy(identity)).take(found.is_person())
