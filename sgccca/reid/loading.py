"""Encoders by name: `colour`, `onnx:FILE`, `resnet50_fc256:FILE` and `hf:MODEL`."""

from collections.abc import Sequence

from sgccca.errors import InputError, require_choice
from sgccca.reid.colour import colour_encoder
from sgccca.reid.encoder import Encoder
from sgccca.reid.hub import load_hub_model
from sgccca.reid.onnx_model import load_onnx
from sgccca.reid.resnet import load_resnet50_fc256
from sgccca.utils.runtimes import NORMALISATIONS

_LOADERS = {"resnet50_fc256": load_resnet50_fc256, "hf": load_hub_model}


def load_encoder(
    spec: str, size: Sequence[int] | None = None, normalisation: str | None = None
) -> Encoder:
    """The encoder that `spec` names, in evaluation mode, with every weight loaded.

    Args:
        spec: `colour`, `onnx:FILE`, `resnet50_fc256:FILE` or `hf:MODEL`.
        size: A height and a width, in place of the model's own.
        normalisation: "imagenet", "0-1" or "0-255", in place of the model's own.
    """
    if spec in ("colour", "color"):
        if size is not None or normalisation is not None:
            raise InputError("the encoder colour has its own size and range", "leave them out")
        return colour_encoder().eval()
    kind, _, source = spec.partition(":")
    if not source:
        raise InputError(
            f'encoder "{spec}" is not KIND:SOURCE',
            "write colour, onnx:FILE, resnet50_fc256:FILE or hf:MODEL",
        )
    require_choice("encoder kind", kind, ["onnx", *_LOADERS])
    if normalisation is not None:
        require_choice("normalisation", normalisation, NORMALISATIONS)
    own = load_onnx(source, normalisation) if kind == "onnx" else _LOADERS[kind](source)
    if size is None and normalisation is None:
        return own.eval()
    own_values = own.mean.flatten().tolist(), own.std.flatten().tolist()
    mean, std = NORMALISATIONS[normalisation] if normalisation else own_values
    changes = [change for change in (size and "×".join(map(str, size)), normalisation) if change]
    name = f"{own.name} ({', '.join(map(str, changes))})"
    return Encoder(own.network, size or own.size, mean, std, name).eval()
