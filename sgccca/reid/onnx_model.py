"""Any ReID model exported to ONNX, run by ONNX Runtime."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from sgccca.errors import InputError
from sgccca.reid.encoder import REID_SIZE, Encoder, import_extra
from sgccca.utils.files import file_digest

_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
_FATAL_ONLY = 4  # the runtime would print each error that it also raises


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
        self._path, self._digest = path, file_digest(path).hex()
        runtime = import_extra("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = _FATAL_ONLY
        wanted = ("CUDAExecutionProvider", "CPUExecutionProvider")
        providers = [name for name in wanted if name in runtime.get_available_providers()]
        try:
            self._session = runtime.InferenceSession(str(path), options, providers)
        except Exception as error:  # the runtime's errors share no other base
            raise InputError(
                f"cannot be loaded as an ONNX model ({error})", "export the model again", path
            ) from error

        inputs = self._session.get_inputs()
        shapes = [[n if isinstance(n, int) and n > 0 else None for n in i.shape] for i in inputs]
        shape = shapes[0] if len(shapes) == 1 else []
        if len(shape) != 4 or inputs[0].type not in _TYPES or not {3, None} & {shape[1], shape[3]}:
            found = ", ".join(f"{i.type} {i.shape}" for i in inputs) or "nothing"
            raise InputError(
                f"the model takes {found}",
                "export it with one floating-point input of [batch, 3, height, width]",
                path,
            )
        self._input, self._batch = inputs[0], shape[0]
        self._channels_last = shape[1] != 3 and shape[3] == 3
        self.size = shape[1:3] if self._channels_last else shape[2:]

    def extra_repr(self) -> str:
        return f"sha256={self._digest}"  # stands in for the weights in `Encoder.digest`

    def forward(self, pixels: Tensor) -> Tensor:
        ordered = pixels.permute(0, 2, 3, 1) if self._channels_last else pixels
        parts = ordered.cpu().split(self._batch or len(pixels))
        return torch.cat([self._run(part.numpy()) for part in parts]).to(pixels.device)

    def _run(self, pixels: np.ndarray) -> Tensor:
        padded = np.zeros((self._batch or len(pixels), *pixels.shape[1:]), _TYPES[self._input.type])
        padded[: len(pixels)] = pixels
        try:
            output = self._session.run(None, {self._input.name: padded})[0]
        except Exception as error:
            raise InputError(
                f"the model fails on an input of {list(padded.shape)} ({error})",
                "give the size that it was exported for",
                self._path,
            ) from error
        return torch.from_numpy(np.atleast_1d(output)[: len(pixels)].astype(np.float32))
