"""ResNet50-fc256, the ReID model of GNN-CCA and SGC-CCA, in the layout of its checkpoint."""

import collections
import io
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from sgccca.errors import InputError
from sgccca.reid.encoder import Encoder
from sgccca.utils.files import read_bytes

_SIZE = (128, 64)
_FIX = "give resnet50_market_cuhk_duke.tar-232, from the trained_models.zip of vpulab/GNN-CCA"


class ResNet50Fc256(nn.Module):
    """ResNet-50 (He et al. 2016) with a last stride of 1, then 2048 -> 1024 -> 256."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = _convolution(3, 64, 7, 2)
        self.layer1 = _stage(64, 64, blocks=3, stride=1)
        self.layer2 = _stage(256, 128, blocks=4, stride=2)
        self.layer3 = _stage(512, 256, blocks=6, stride=2)
        self.layer4 = _stage(1024, 512, blocks=3, stride=1)
        self.fc = nn.Sequential(
            *(nn.Linear(2048, 1024), nn.BatchNorm1d(1024), nn.ReLU()),
            *(nn.Linear(1024, 256), nn.BatchNorm1d(256), nn.ReLU()),
        )

    def forward(self, pixels: Tensor) -> Tensor:
        maps = max_pool2d(self.bn1(self.conv1(pixels)).relu(), 3, stride=2, padding=1)
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(maps)))).mean((2, 3)))


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _convolution(inputs, width, 1)
        self.conv2, self.bn2 = _convolution(width, width, 3, stride)
        self.conv3, self.bn3 = _convolution(width, 4 * width, 1)
        shortcut = () if inputs == 4 * width else _convolution(inputs, 4 * width, 1, stride)
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, maps: Tensor) -> Tensor:
        narrow = self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu())).relu()
        return (self.bn3(self.conv3(narrow)) + self.downsample(maps)).relu()


def _stage(inputs: int, width: int, blocks: int, stride: int) -> nn.Sequential:
    later = (_Bottleneck(4 * width, width, 1) for _ in range(blocks - 1))
    return nn.Sequential(_Bottleneck(inputs, width, stride), *later)


def _convolution(
    inputs: int, outputs: int, kernel: int, stride: int = 1
) -> tuple[nn.Conv2d, nn.BatchNorm2d]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return convolution, nn.BatchNorm2d(outputs)


def load_resnet50_fc256(file: str) -> Encoder:
    """Every weight must be in the file, and only `classifier` may be there besides."""
    path = Path(file).expanduser()
    with torch.random.fork_rng([]):  # the first weights are replaced, so leave the seed unused
        network = ResNet50Fc256()
    weights, expected = _read_weights(path), network.state_dict()
    counters = {key: value for key, value in expected.items() if "num_batches_tracked" in key}
    weights = counters | weights  # files from before torch 0.4.1 lack them
    faults = {
        "missing": [key for key in expected if key not in weights],
        "unknown": [key for key in weights if key not in expected],
        "of another shape": [
            key for key in weights if key in expected and weights[key].shape != expected[key].shape
        ],
    }
    if found := [f"{len(keys)} {kind}, as {keys[0]}" for kind, keys in faults.items() if keys]:
        raise InputError(f"its weights are not ResNet50-fc256's ({'; '.join(found)})", _FIX, path)
    network.load_state_dict(weights)
    return Encoder(network, _SIZE, name=f"resnet50_fc256:{path.name}")


def _read_weights(path: Path) -> dict[str, Tensor]:
    # Training checkpoints also hold their accuracy as a NumPy scalar, and a schedule.
    scalar = np.float32(0).__reduce__()[0]
    harmless: list[Any] = [
        (scalar, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")
    ]
    harmless += [np.dtype, *(type(np.dtype(code)) for code in ("f4", "f8", "i4", "i8"))]
    harmless += [collections.defaultdict, dict]
    file = io.BytesIO(read_bytes(path))
    try:
        with torch.serialization.safe_globals(harmless), warnings.catch_warnings(action="ignore"):
            content = torch.load(file, "cpu", weights_only=True)
    except Exception as error:  # a damaged file can raise nearly anything
        raise InputError("is damaged, or holds more than plain weights", _FIX, path) from error
    weights = content.get("state_dict", content) if isinstance(content, Mapping) else None
    if not isinstance(weights, Mapping) or not all(map(torch.is_tensor, weights.values())):
        raise InputError("holds no state_dict of weights", _FIX, path)
    named = {str(key).removeprefix("module."): value for key, value in weights.items()}
    return {key: value for key, value in named.items() if not key.startswith("classifier.")}
