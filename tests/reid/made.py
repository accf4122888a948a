"""Small encoders, as modules and as files."""

import onnx
import torch
from onnx import TensorProto, helper
from torch import nn


class Counting(nn.Module):
    """A tiny network that counts the crops it sees, and can be made to die part of the way."""

    def __init__(self, seed=0, dies_after=float("inf")):
        super().__init__()
        torch.manual_seed(seed)
        self.layers = nn.Sequential(
            nn.AdaptiveAvgPool2d((2, 13)), nn.Flatten(), nn.Dropout(), nn.Linear(78, 16)
        )
        self.seen, self.dies_after = -2, dies_after  # every run begins with two probes

    def forward(self, pixels):
        self.seen += len(pixels)
        if self.seen > self.dies_after:
            raise KeyboardInterrupt
        return self.layers(pixels)


def save_onnx(path, shape=("n", 3, 8, 4), kind=TensorProto.FLOAT, name="pixels", mean=None):
    """A model whose features are its input, less any `mean` [3], flattened."""
    nodes = [helper.make_node("Sub", [name, "mean"], ["centred"])] if mean else []
    graph = helper.make_graph(
        [*nodes, helper.make_node("Flatten", ["centred" if mean else name], ["features"])],
        "flatten",
        [helper.make_tensor_value_info(name, kind, shape)],
        [helper.make_tensor_value_info("features", kind, None)],
        [helper.make_tensor("mean", kind, (1, 3, 1, 1), mean)] if mean else [],
    )
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), path
    )
    return f"onnx:{path}"
