"""Node features for the graph methods, on data with or without pictures."""

from dataclasses import replace
from typing import Any

from sgccca.core.batch import Batch
from sgccca.core.recording import Recording
from sgccca.methods.base import Method
from sgccca.ops.fourier import FourierFeatures

_POSITION_SIZE = 256
_POSITION_SCALE = 1.5  # metres


class NodeFeatureMethod(Method):
    """A supervised method whose nodes get appearance features, or else a position embedding."""

    def __init__(self, embedding_size: int | None) -> None:
        super().__init__()
        self.embedding_size = embedding_size
        self.feature_size = embedding_size or _POSITION_SIZE
        self.needs = frozenset({"homography", "identity", *["embedding"] * bool(embedding_size)})
        self.position_embedding = FourierFeatures(_POSITION_SIZE, _POSITION_SCALE)

    @classmethod
    def settings_for(cls, recording: Recording) -> dict[str, Any]:
        return {"embedding_size": recording.embedding_size}

    def features(self, recording: Recording) -> str:
        return recording.encoder if self.embedding_size else "position"

    def with_features(self, batch: Batch) -> Batch:
        assert batch.ground is not None
        if self.embedding_size:
            return batch
        return replace(batch, embedding=self.position_embedding(batch.ground.nan_to_num()))
