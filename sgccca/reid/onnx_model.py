"""Any ReID model exported to ONNX, run by ONNX Runtime."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from sgccca.errors import InputError, note
from sgccca.reid.encoder import REID_SIZE, Encoder
from sgccca.utils.devices import usable_device
from sgccca.utils.runtimes import NORMALISATIONS, OnnxModel


def load_onnx(file: str, normalisation: str | None = None) -> Encoder:
    """The input size comes from the file, and is 256×128 where that leaves it free.

    So does the input's range, for a model that normalises inside, as FastReID's do.
    """
    path = Path(file).expanduser()
    model = OnnxModel(path)
    size = [fixed or usual for fixed, usual in zip(model.size, REID_SIZE, strict=True)]
    is_fastreid = model.input_name.startswith("batched_inputs")
    if not (known := normalisation or model.normalisation or "0-255" * is_fastreid):
        if model.scales_input:
            raise InputError(
                "scales its input itself, and does not say from which range",
                "give --normalisation 0-255, 0-1 or imagenet (in run, --encoder-normalisation)",
                path,
            )
        note(
            f"{path} does not say how its input is scaled, so it gets ImageNet's normalisation, "
            "as torchreid's models need. For another, give --normalisation (in run, "
            "--encoder-normalisation)"
        )
    mean, std = NORMALISATIONS[known or "imagenet"]
    return Encoder(_OnnxNetwork(model), size, mean, std, f"onnx:{path.name}")


def device_for(encoder: nn.Module, device: torch.device | str | None) -> torch.device:
    """Where the encoder's crops go. An ONNX model takes them from the CPU, and is moved itself."""
    for module in encoder.modules():
        if isinstance(module, _OnnxNetwork):
            module.model.move_to(device)
            return torch.device("cpu")
    return usable_device(device)


class _OnnxNetwork(nn.Module):
    """The model's first output, for any number of crops."""

    def __init__(self, model: OnnxModel) -> None:
        super().__init__()
        self.model = model

    def extra_repr(self) -> str:
        return f"sha256={self.model.digest}"  # stands in for the weights in `Encoder.digest`

    def forward(self, pixels: Tensor) -> Tensor:
        parts = pixels.cpu().split(self.model.batch or len(pixels))
        outputs = [np.atleast_1d(self.model.run(part.numpy())[0])[: len(part)] for part in parts]
        return torch.from_numpy(np.concatenate(outputs).astype(np.float32)).to(pixels.device)
