"""Any ReID model exported to ONNX, run by ONNX Runtime."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from sgccca.reid.encoder import REID_SIZE, Encoder
from sgccca.utils.runtimes import OnnxModel


def load_onnx(file: str) -> Encoder:
    """The input size comes from the file, and is 256×128 where that leaves it free."""
    path = Path(file).expanduser()
    network = _OnnxNetwork(path)
    size = [fixed or usual for fixed, usual in zip(network.size, REID_SIZE, strict=True)]
    return Encoder(network, size, name=f"onnx:{path.name}")


class _OnnxNetwork(nn.Module):
    """The model's first output, for any number of crops."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._model = OnnxModel(path)
        self.size = self._model.size

    def extra_repr(self) -> str:
        return f"sha256={self._model.digest}"  # stands in for the weights in `Encoder.digest`

    def forward(self, pixels: Tensor) -> Tensor:
        parts = pixels.cpu().split(self._model.batch or len(pixels))
        outputs = [np.atleast_1d(self._model.run(part.numpy())[0])[: len(part)] for part in parts]
        return torch.from_numpy(np.concatenate(outputs).astype(np.float32)).to(pixels.device)
