"""What opens the files of earlier releases. Each reader calls its part; tests/formats has a file
of every kind.
"""

import re
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import nn

# Keys of rig.yaml that release 0.1 only warned of, so that stored rigs may use them for notes.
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
