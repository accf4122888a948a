"""A method's answers on a labelled split: what every pair metric is computed from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from torchmetrics import Metric

from sgccca.core.batch import Association, Batch
from sgccca.errors import InputError
from sgccca.metrics.truth import Truth
from sgccca.ops.matching import Matrices, hungarian


@dataclass(frozen=True, eq=False)
class PairScores:
    """Score matrices with their labels. A pair that is not listed scores 0 and never matches."""

    truth: Truth
    pairs: Tensor  # [2, E] boxes, the lower index first
    score: Tensor  # [E] float64; higher means more alike
    cluster: Tensor | None = None  # [N] the method's own groups, each named by its first box
    whole_scenes: bool = True  # else each matrix passes for a scene, and no global metric applies
    name: str = "scores"

    def __repr__(self) -> str:
        return f"PairScores({self.name}: {len(self.matrices)} matrices, {len(self.score)} scores)"

    @cached_property
    def matrices(self) -> Matrices:
        return self.truth.matrices(self.pairs)

    @cached_property
    def positive(self) -> Tensor:
        """[E] whether the pair shows one person."""
        person = self.truth.person
        return person.index_select(0, self.pairs[0]) == person.index_select(0, self.pairs[1])

    @cached_property
    def assigned(self) -> Tensor:
        """The indices of the pairs that the Hungarian algorithm picks, before any threshold."""
        return hungarian(self.matrices, self.score).nonzero().squeeze(1)

    def matched(self, threshold: float) -> Tensor:
        """The indices of the predicted matches ("Ranking vs. Assignment", Eq. 6)."""
        return self.assigned[self.score[self.assigned] >= threshold]

    def rescored(self, score: Tensor) -> Self:
        """The same pairs with other scores, which the method's clusters no longer belong to."""
        return replace(self, score=score, cluster=None)

    def subsampled(self, pairs: int | None) -> Self:
        """Evenly spaced scenes that list about this many pairs, without clusters; None is all."""
        if pairs is None or len(self.score) <= pairs:
            return self.rescored(self.score)
        share = pairs / len(self.score)
        steps = (torch.arange(self.truth.num_scenes + 1).double() * share).ceil()
        truth, boxes = self.truth.take_scenes(steps.diff() > 0)
        kept = boxes[self.pairs[0]]
        renumbered = (boxes.cumsum(0) - 1)[self.pairs[:, kept]]
        return replace(self, truth=truth, pairs=renumbered, score=self.score[kept], cluster=None)


class PairMetric(Metric):
    """A family that pools all pairs of a split. It keeps them on the CPU until `compute`."""

    full_state_update = False
    _STATES = ("frame", "cameras", "scene", "camera", "identity", "pairs", "affinity", "cluster")

    def __init__(self, sync_on_compute: bool = False, **options: Any) -> None:
        super().__init__(sync_on_compute=sync_on_compute, **options)
        for state in self._STATES:
            self.add_state(state, [], dist_reduce_fx=None)
        self.pooled: PairScores | None = None  # another family's `scores` of the same updates

    def reset(self) -> None:
        super().reset()
        self.pooled = None

    def update(self, batch: Batch, association: Association, identity: Tensor) -> None:
        cameras = torch.full_like(batch.frame, len(batch.rig))
        labels = batch.frame, cameras, batch.scene, batch.camera, identity
        answers = association.pairs, association.affinity, association.cluster
        for state, values in zip(self._STATES, (*labels, *answers), strict=True):
            getattr(self, state).append(values.detach().cpu())

    def scores(self) -> PairScores:
        """Everything seen since the last reset, as one split."""
        if self.pooled is not None:
            return self.pooled
        kept = {state: list(getattr(self, state)) for state in self._STATES}
        scenes = boxes = 0
        for part, (frame, scene) in enumerate(zip(kept["frame"], kept["scene"], strict=True)):
            kept["scene"][part], kept["pairs"][part] = scene + scenes, kept["pairs"][part] + boxes
            scenes, boxes = scenes + len(frame), boxes + len(scene)
        nothing = torch.zeros(0, dtype=torch.long)
        *labels, pairs, affinity, cluster = (
            torch.cat(parts or [nothing], -1) for parts in kept.values()
        )
        if not affinity.isfinite().all():
            raise InputError(
                "the method gave scores that are NaN or infinite",
                "its training may have diverged; lower the learning rate",
            )
        truth = Truth(*labels)
        return PairScores(
            truth, pairs.view(2, len(affinity)), affinity.double(), truth.groups(cluster)
        )
