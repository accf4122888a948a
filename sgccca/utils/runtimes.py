"""Loads models of the two optional runtimes: Hugging Face's transformers, and ONNX Runtime."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sgccca.errors import InputError, warn
from sgccca.utils.devices import listed_gpu, named_device
from sgccca.utils.files import read_bytes

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
# What a model's input is: (RGB / 255 - mean) / std.
NORMALISATIONS = {
    "imagenet": (IMAGENET_MEAN, IMAGENET_STD),
    "0-1": ((0.0,), (1.0,)),
    "0-255": ((0.0,), (1 / 255,)),
}

_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_FATAL_ONLY = 4  # ONNX Runtime would print each error that it also raises


class HubError(InputError):
    """The hub or the folder does not give a model that can be loaded."""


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
        named = re.findall(r"\b(timm|torchvision)\b", f"{error} {error.__cause__}".lower())
        if lacking := " ".join(sorted({name for name in named if not find_spec(name)})):
            cause = f'hub model "{source}" needs {lacking.replace(" ", " and ")}'
            raise HubError(cause, f"install with: pip install {lacking}") from error
        raise HubError(
            f'hub model "{source}" cannot be loaded ({reason})',
            "check the name and the connection, or give a folder that holds the model",
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)


def require_all_weights(source: str, missing: list[str]) -> None:
    if missing:
        raise HubError(
            f'hub model "{source}" lacks {len(missing)} of its weights, as {min(missing)}',
            "use a complete model",
        )


class OnnxModel:
    """An ONNX file whose one input is a batch of pictures, with channels first or last.

    Attributes:
        size: The input's height and width; None for a side that the file leaves free.
        batch: The batch size, if the file fixes it.
        normalisation: The range of its input, if the model subtracts ImageNet's mean itself.
        scales_input: Whether its first operation shifts or scales the input, in whatever way.
    """

    def __init__(self, path: Path) -> None:
        """It runs on the CPU until it is moved."""
        content = read_bytes(path)
        self.path, self.digest = path, hashlib.sha256(content).hexdigest()
        self.normalisation = _range_before_mean(content)
        self._runtime = import_extra("onnxruntime")
        self._session = self._cpu_session = self._open([_CPU])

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
        # A file stores an operation's name, as its field 4, behind those of its inputs and outputs.
        first = re.escape(self._input.name.encode()) + rb'[\n\x12][^"]{1,300}"\x03(Sub|Div|Mul)'
        self.scales_input = bool(re.search(rb"\n." + first, content, re.S))
        self._channels_last = shape[1] != 3 and shape[3] == 3
        self.size = shape[1:3] if self._channels_last else shape[2:]
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    @property
    def input_name(self) -> str:
        return self._input.name

    def move_to(self, device: torch.device | str | None) -> None:
        """As `usable_device` chooses, but by what ONNX Runtime can do, whatever torch can."""
        wanted = named_device("cuda" if device is None else device)
        if wanted.type not in ("cpu", "cuda"):
            raise InputError(f'device "{device}" is not available for ONNX', "use cpu, or cuda:N")
        self._session = self._cpu_session
        if wanted.type == "cpu":
            return
        cause = "the installed onnxruntime has no CUDA"
        fix = "replace it: pip uninstall onnxruntime && pip install onnxruntime-gpu"
        if _CUDA in self._runtime.get_available_providers():
            with suppress(InputError):
                session = self._open([(_CUDA, {"device_id": wanted.index or 0}), _CPU])
                if _CUDA in session.get_providers():  # if it fails, the runtime drops it silently
                    session.disable_fallback()
                    self._session = session
                    return
            cause = "onnxruntime cannot start CUDA on it"
            fix = (
                "check the GPU's number, and install the CUDA and cuDNN that onnxruntime-gpu needs"
            )
        if device is not None:
            raise InputError(f'device "{device}" is not available: {cause}', f"use cpu, or {fix}")
        if listed_gpu():
            warn(f"there is a GPU, but {cause}, so this run uses the CPU; {fix}", lasting=False)

    def _open(self, providers: list[Any]) -> Any:
        options = self._runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = _FATAL_ONLY
        try:
            return self._runtime.InferenceSession(str(self.path), options, providers)
        except Exception as error:  # the runtime's errors share no other base
            raise InputError(
                f"cannot be loaded as an ONNX model ({error})", "export the model again", self.path
            ) from error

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


def _range_before_mean(content: bytes) -> str | None:
    """A file stores a constant's values side by side. Their lowest bytes depend on rounding."""
    for name, scale in (("0-255", 255), ("0-1", 1)):
        mean = (np.array(IMAGENET_MEAN) * scale).astype("<f4").view(np.uint8).reshape(3, 4)
        if re.search(b".".join(re.escape(value[1:].tobytes()) for value in mean), content, re.S):
            return name
    return None
