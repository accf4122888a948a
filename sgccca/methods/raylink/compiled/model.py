"""The `Method` that runs a RayLink's weights through the compiled loops."""

import numpy as np
import torch
from scipy.special import expit

from sgccca.data import Association, Batch, Graph
from sgccca.methods.base import Method
from sgccca.methods.raylink.compiled.groups import positions
from sgccca.methods.raylink.compiled.linkage import agglomerate
from sgccca.methods.raylink.compiled.network import Network
from sgccca.methods.raylink.compiled.pairs import plausible_pairs
from sgccca.methods.raylink.compiled.rays import cast_rays
from sgccca.methods.raylink.model import RayLink
from sgccca.methods.raylink.pairs import CROWD
from sgccca.recording import Recording

_NO_PAIRS = torch.empty(2, 0, dtype=torch.long)


class CompiledRayLink(Method):
    """The answers of `model`, by default the shipped one, with less delay.

    Batches, crowds and other devices than the CPU are passed on to `model`, which suits them.
    """

    needs, reads_ground = RayLink.needs, RayLink.reads_ground

    def __init__(self, model: RayLink | None = None) -> None:
        super().__init__()
        self.model = model or RayLink.pretrained()
        self.name = self.model.name  # type: ignore[misc]  # and not on the class, which is not stored
        self._network = Network(self.model)

    def features(self, recording: Recording) -> str:
        return self.model.features(recording)

    def connect(self, batch: Batch) -> Graph:
        return Graph(batch, _NO_PAIRS)  # they are found while scoring them

    def forward(self, graph: Graph) -> Association:
        batch = graph.nodes
        if batch.num_scenes != 1 or not 0 < len(batch) <= CROWD or not batch.box.is_cpu:
            return self.model(self.model.connect(batch))
        rays = cast_rays(batch)
        slot = np.unique(batch.camera.numpy(), return_inverse=True)[1]
        pairs, standing = plausible_pairs(slot, rays.usable, rays.line)
        similarity = None
        if self.model.appearance and batch.embedding is not None:
            similarity = (batch.embedding @ batch.embedding.T).numpy()[pairs[0], pairs[1]]
        logit = self._network(slot, rays, pairs, standing, similarity)
        cluster = agglomerate(slot, pairs, logit)
        confidence = self._network.confidence(pairs, logit, cluster)
        position = positions(rays.information, rays.usable, cluster, rays.origin, rays.unit)
        answer = pairs, expit(logit), cluster, expit(confidence), position
        return Association(*map(torch.from_numpy, answer))
