"""Makes a loaded network of `transformers` faster, with the same boxes."""

import re
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

_BATCH_NORM_EPSILON = 1e-5  # of the frozen kind, which does not state it
# Layers that are a convolution and then its batch norm, with the names of the two.
_FOLDABLE = {
    r"(RTDetr)?ResNet(ConvLayer|ShortCut)|HGNetV2ConvLayer": ("convolution", "normalization"),
    r"(DFine|RTDetr|RTDetrV2)ConvNormLayer": ("conv", "norm"),
}


def speed_up(network: nn.Module, device: torch.device) -> None:
    """In place, for inference on the device that it is on."""
    has_onednn = torch.backends.mkldnn.is_available()
    is_x86 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    for layer in list(network.modules()):
        for kinds, names in _FOLDABLE.items():
            if re.fullmatch(kinds, type(layer).__name__):
                _fold_batch_norm(layer, *names)
    for layer in network.modules():
        if type(layer).__name__ == "ResNetBackbone":
            _use_bfloat16(layer, device)
        elif has_onednn and is_x86 and _is_matrix_product(layer):
            layer.forward = partial(_by_onednn, layer)


def _fold_batch_norm(layer: nn.Module, first: str, second: str) -> None:
    convolution, norm = getattr(layer, first), getattr(layer, second)
    statistics = norm.running_mean, norm.running_var, getattr(norm, "eps", _BATCH_NORM_EPSILON)
    convolution.weight, convolution.bias = fuse_conv_bn_weights(
        convolution.weight, convolution.bias, *statistics, norm.weight, norm.bias
    )
    convolution.to(memory_format=torch.channels_last)
    setattr(layer, second, nn.Identity())


def _is_matrix_product(layer: nn.Module) -> bool:
    if type(layer) is nn.Conv2d and layer.weight.dtype == torch.float32:
        return layer.kernel_size == layer.stride == (1, 1) and layer.padding == (0, 0)
    return type(layer) is nn.Linear


def _by_onednn(layer: Any, values: Tensor) -> Tensor:
    """Torch gives these layers to MKL, which on AMD's processors takes over twice as long."""
    convolve = partial(torch.mkldnn_convolution, padding=(0, 0), stride=(1, 1), dilation=(1, 1))
    if isinstance(layer, nn.Conv2d):
        return convolve(values, layer.weight, layer.bias, groups=layer.groups)
    column = values.reshape(1, -1, 1, layer.in_features).permute(0, 3, 1, 2)
    product = convolve(column, layer.weight[..., None, None], layer.bias, groups=1)
    return product.permute(0, 2, 3, 1).reshape(*values.shape[:-1], layer.out_features).contiguous()


def _use_bfloat16(backbone: Any, device: torch.device) -> None:
    """Where the hardware has it.

    The layers after the backbone stay in float32: bfloat16's 8 bits would round a box of a
    1080p picture to several pixels.
    """
    dtype = torch.bfloat16 if _has_bfloat16(device) else torch.float32
    layout: dict[str, Any] = {"dtype": dtype, "memory_format": torch.channels_last}

    def to_float32(_module: nn.Module, _inputs: Any, output: Any) -> None:
        output.feature_maps = tuple(maps.float() for maps in output.feature_maps)

    backbone.to(**layout)
    backbone.register_forward_pre_hook(lambda _, inputs: (inputs[0].to(**layout), *inputs[1:]))
    backbone.register_forward_hook(to_float32)


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
