"""The one place that imports DGL, which is optional."""

import os
from collections.abc import Mapping
from types import ModuleType
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from sgccca.errors import InputError
from sgccca.utils.segments import segment_sum

if TYPE_CHECKING:
    from dgl import DGLGraph


def import_dgl(device: torch.device) -> ModuleType:
    """DGL, once it is known to work on `device`."""
    os.environ.setdefault("DGLBACKEND", "pytorch")  # else DGL announces and stores a guess
    try:
        import dgl
    except (ImportError, OSError) as error:
        raise InputError(
            f"DGL cannot be imported ({error})",
            'run pip install ".[dgl]" on Python 3.11, or use method.backend=torch',
        ) from error
    if device.type != "cpu":
        try:
            dgl.graph(([0], [0])).to(device)
        except dgl.DGLError as error:
            raise InputError(
                f"this build of DGL cannot run on {device.type}",
                "install a CUDA build of DGL, or use method.backend=torch or "
                "trainer.accelerator=cpu",
            ) from error
    return dgl


def to_dgl(
    edges: Tensor,
    scene_sizes: Tensor,
    node_data: Mapping[str, Tensor],
    edge_data: Mapping[str, Tensor],
) -> "DGLGraph":
    """A batched graph. DGL wants edges grouped by scene, so their order may change."""
    scene = torch.repeat_interleave(scene_sizes)
    edge_scene, order = scene[edges[0]].sort(stable=True)
    graph = import_dgl(edges.device).graph(tuple(edges[:, order]), num_nodes=len(scene))
    graph.set_batch_num_nodes(scene_sizes)
    graph.set_batch_num_edges(segment_sum(torch.ones_like(order), edge_scene, len(scene_sizes)))
    graph.ndata.update(node_data)
    graph.edata.update({name: values[order] for name, values in edge_data.items()})
    return graph
