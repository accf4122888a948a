"""Loads models of the two optional runtimes: Hugging Face's transformers, and ONNX Runtime."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sgccca.errors import InputError
from sgccca.utils.files import file_digest

_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
_FATAL_ONLY = 4  # ONNX Runtime would print each error that it also raises


def import_extra(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"this model needs {module}, which cannot be imported ({error})",
            f"install it with: pip install {module}",
        ) from error


def weights_digest(network: nn.Module, settings: str) -> str:
    """Changes with any weight, and with the `settings`."""
    digest = hashlib.sha256(settings.encode())
    for key, value in network.state_dict().items():
        if isinstance(value, Tensor) and not value.is_quantized:
            digest.update(key.encode())
            digest.update(value.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def hub_source(model: str) -> tuple[str, str]:
    """What `from_pretrained` takes for a hub name or a folder, and what results call it."""
    folder = Path(model).expanduser()
    source, name = (str(folder), folder.resolve().name) if folder.is_dir() else (model, model)
    return source, f"hf:{name}"


@contextmanager
def loading_from_hub(source: str) -> Iterator[Any]:
    """Yield `transformers`, silenced, and report the block's failure as that of the model."""
    transformers = import_extra("transformers")
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # callers judge missing weights themselves
    try:
        with torch.random.fork_rng([]):  # the first weights are replaced, so leave the seed unused
            yield transformers
    except InputError:
        raise
    except Exception as error:  # the hub, its HTTP client and each file format have their own
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f'hub model "{source}" cannot be loaded ({reason})',
            "check the name and the connection, or give a folder that holds the model",
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)


def require_all_weights(source: str, missing: list[str]) -> None:
    if missing:
        raise InputError(
            f'hub model "{source}" lacks {len(missing)} of its weights, as {min(missing)}',
            "use a complete model",
        )


class OnnxModel:
    """An ONNX file whose one input is a batch of pictures, with channels first or last.

    Attributes:
        size: The input's height and width; None for a side that the file leaves free.
        batch: The batch size, if the file fixes it.
    """

    def __init__(self, path: Path, device: torch.device | None = None) -> None:
        """Runs on a GPU if ONNX Runtime has one, unless `device` is the CPU."""
        self.path, self.digest = path, file_digest(path).hex()
        runtime = import_extra("onnxruntime")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = _FATAL_ONLY
        providers: list[Any] = ["CPUExecutionProvider"]
        has_gpu = "CUDAExecutionProvider" in runtime.get_available_providers()
        if has_gpu and (device is None or device.type == "cuda"):
            index = (device.index or 0) if device else 0
            providers.insert(0, ("CUDAExecutionProvider", {"device_id": index}))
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
        self._input, self.batch = inputs[0], shape[0]
        self._channels_last = shape[1] != 3 and shape[3] == 3
        self.size = shape[1:3] if self._channels_last else shape[2:]
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def run(self, pixels: np.ndarray) -> list[np.ndarray]:
        """Every output for [N, 3, H, W]. A batch below a fixed size is padded with zeros."""
        pixels = pixels.transpose(0, 2, 3, 1) if self._channels_last else pixels
        padded = np.zeros((self.batch or len(pixels), *pixels.shape[1:]), _TYPES[self._input.type])
        padded[: len(pixels)] = pixels
        try:
            return self._session.run(None, {self._input.name: padded})
        except Exception as error:
            raise InputError(
                f"the model fails on an input of {list(padded.shape)} ({error})",
                "give the size that it was exported for",
                self.path,
            ) from error
