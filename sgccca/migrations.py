"""What opens the files of earlier releases. `tests/formats/` has a file of every kind.

Whatever was renamed or moved is converted here. A field that older files merely lack gets its
default where it is read, and RayLink computes the inputs of its `legacy` weights itself.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import make_dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sgccca.utils.files import read_bytes
from sgccca.utils.journal import RECOVERED, Journal, step_key

if TYPE_CHECKING:
    from torch import nn

KEY_OF_0_2 = "0.2:"  # before the key of a step that this release did

# Keys of rig.yaml that earlier releases only warned of, so stored rigs may use them for notes.
# A wrong value under one of them is ignored with a warning.
LATER_RIG_KEYS = (
    "classes",
    "detector",
    "area",
    "metric",
    "place",
    "calibration_name",
    "calibration_size",
    "distortion_model",
    "stream",
    "zones",
    "lines",
    "plan",
)

# For each class, patterns of its weights' former names, and the present names.
_FORMER_WEIGHTS = {
    "PairScorer": {"^floor$": "linkage_threshold"},
    "GnnCca": {
        r"^encode_node\.": "node_encoder.",
        r"^encode_edge\.": "edge_encoder.",
        r"^classify\.": "classifier.",
    },
    "SelfMva": {
        r"^corner\b": "corner_embedding",
        r"^token\b": "camera_embedding",
        r"^redraw\.": "box_decoder.",
    },
    "RayLink": {
        r"^network\.see\.": "network.encoder.0.",
        r"^network\.think\.": "network.encoder.2.",
        r"^network\.state\.": "network.encoder.4.",
        r"\.listen\.": ".message.",
        r"\.recall\.": ".state.",
        r"\.look\.": ".appearance.",
        r"\.revise\.": ".update.",
        r"^confidence\.weigh\.": "network.confidence.0.",
        r"^confidence\.judge\.": "network.confidence.2.",
    },
}


def accept_former_weights(module: "nn.Module", owner: type) -> None:
    """Let the module load weights that were stored before the class `owner` renamed its layers."""
    module.register_load_state_dict_pre_hook(partial(_rename, _FORMER_WEIGHTS[owner.__name__]))


def _rename(names: Mapping[str, str], _: Any, state: dict[str, Any], prefix: str, *__: Any) -> None:
    for key in [key for key in state if key.startswith(prefix)]:
        name = key.removeprefix(prefix)
        for former, present in names.items():
            name = re.sub(former, present, name)
        state[prefix + name] = state.pop(key)


def migrate_run_folder(folder: Path) -> None:
    """Release 0.2 recorded the steps beside the rig. Those that made the rig move into it."""
    old, journal = Journal(folder), Journal(folder / "rig")
    rig_file, table = journal.folder / "rig.yaml", journal.folder / "detections.csv"
    if not (detected := old.result_of("detect")):
        return
    if old.key_of("calibrate"):
        journal.set_owner(rig_file, RECOVERED)
    for step in ("embed", "calibrate", "detect"):
        if result := old.result_of(step):
            remarks = {"warnings": result.get("problems", []), "notes": []}
            if step == "detect" and "cameras" in result:
                result["examined"] = sum(own["pictures"] for own in result["cameras"].values())
            journal.remember(step, f"{KEY_OF_0_2}{old.key_of(step)}", result | remarks)
    # It did not record whether another command replaced the table, so its length must tell.
    is_edited = not (journal.is_replaceable(rig_file) and journal.is_replaceable(table))
    rows = read_bytes(table).count(b"\n") - 1 if table.exists() else None
    if is_edited or ("boxes" in detected and rows == detected["boxes"]):
        journal.remember("table", journal.written(table))
    old.forget_steps()


def detect_key_of_0_2(
    options: Any, source: Path, pictures: list[Any], rig: Path, files: Sequence[Path]
) -> str:
    """The key that release 0.2 gave the first step of a run, with the defaults that it had.

    Args:
        options: Today's `RunOptions`.
        source: The rig's file, whose boxes are copied if there are no `pictures`.
        pictures: Each camera's name, path and digest.
        rig: The run's folder for it.
        files: Those that the source and the detector are read from.
    """
    now = options.detect
    then = {"detector": now.detector or "hf:facebook/detr-resnet-50", "every": now.every or 1}
    then |= {name: getattr(now, name) for name in ("fps", "min_score", "size", "label")}
    then |= {"batch_size": 1, "device": None, "cache": True}
    detector = make_dataclass("DetectOptions", then)(**then)
    settings = (detector, pictures) if pictures else (source.resolve(), now.fps)
    return KEY_OF_0_2 + step_key((settings, rig.resolve(), options.max_offset), files)
