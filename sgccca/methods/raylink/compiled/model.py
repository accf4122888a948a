"""Runs a RayLink's weights through the compiled loops."""

import numpy as np
import torch
from scipy.special import expit

from sgccca.core.batch import Association, Batch
from sgccca.methods.raylink.compiled.groups import positions
from sgccca.methods.raylink.compiled.linkage import agglomerate
from sgccca.methods.raylink.compiled.network import Network
from sgccca.methods.raylink.compiled.pairs import plausible_pairs
from sgccca.methods.raylink.compiled.rays import cast_rays
from sgccca.methods.raylink.model import RayLink
from sgccca.methods.raylink.pairs import CROWD
from sgccca.methods.raylink.positions import RayAssociation
from sgccca.utils.precision import full_precision


class CompiledRayLink:
    """The answers of `model`, as its weights are now, for a batch of one scene on the CPU."""

    def __init__(self, model: RayLink) -> None:
        self._model, self._network = model, Network(model)

    def __call__(self, batch: Batch) -> Association:
        if len(batch) > CROWD:  # the loops run over all pairs of boxes
            with torch.inference_mode():
                return self._model(self._model.connect(batch))
        rays = cast_rays(batch)
        slot = np.unique(batch.camera.numpy(), return_inverse=True)[1]
        pairs, standing = plausible_pairs(slot, rays.usable, rays.line)
        similarity = None
        if self._model.appearance and batch.embedding is not None:
            with full_precision():
                similarity = (batch.embedding @ batch.embedding.T).numpy()[pairs[0], pairs[1]]
        logit = self._network(slot, rays, pairs, standing, similarity)
        cluster = agglomerate(slot, pairs, logit)
        confidence = self._network.confidence(pairs, logit, cluster)
        own, moments = positions(rays.information, rays.usable, cluster, rays.origin, rays.unit)
        position, covariance = moments[:, :2], moments[:, 2:].reshape(-1, 2, 2)
        answer = pairs, expit(logit), cluster, expit(confidence), position, covariance
        return RayAssociation(*map(torch.from_numpy, answer), information=torch.from_numpy(own))
