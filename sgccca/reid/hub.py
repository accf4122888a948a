"""A general vision model from the Hugging Face hub, or from a folder in its layout."""

import inspect
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from sgccca.errors import InputError, warn
from sgccca.reid.encoder import Encoder
from sgccca.utils.runtimes import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    hub_source,
    loading_from_hub,
    require_all_weights,
)

# A standing person, at the size of the paper's own model. The hub models' usual centre crop
# would cut off the head and the feet.
_SIZE = (128, 64)


def load_hub_model(model: str) -> Encoder:
    """The model without its task head. Code that comes with a model is never run."""
    source, name = hub_source(model)
    with loading_from_hub(source) as transformers:
        network = _Pooled(_load_network(transformers, source).eval())
        mean, std = _normalisation(transformers, source)
    return Encoder(network, _crop_size(network), mean, std, name)


class _Pooled(nn.Module):
    """One vector per picture: the model's own pooling, else its first token or its maps."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self._takes = set(inspect.signature(model.forward).parameters)

    def forward(self, pixels: Tensor) -> Tensor:
        options: dict[str, Any] = {}
        if "interpolate_pos_encoding" in self._takes:  # lets a model for squares see our crops
            options["interpolate_pos_encoding"] = True
        output = self.model(pixel_values=pixels, **options, **self._no_shuffle(pixels))
        if output.get("pooler_output") is not None:
            return output["pooler_output"]
        hidden = output["last_hidden_state"]
        return hidden[:, 0] if hidden.dim() == 3 else hidden

    def _no_shuffle(self, pixels: Tensor) -> dict[str, Tensor]:
        """ViT-MAE sorts its patches by random `noise`, even when it masks none."""
        if self.model.config.model_type != "vit_mae":
            return {}
        rows, columns = (side // self.model.config.patch_size for side in pixels.shape[2:])
        order = torch.arange(rows * columns, device=pixels.device)
        return {"noise": order.float().expand(len(pixels), -1)}


def _crop_size(network: _Pooled) -> list[int]:
    """`_SIZE` in whole patches; or the size that the model was trained on, if it needs that."""
    config = network.model.config
    patch = getattr(config, "patch_size", 1)
    patch = patch if isinstance(patch, int) else 1
    size = [round(side / patch) * patch for side in _SIZE]
    # Swin's windows do not fit a small crop, and a trial would shrink them for good.
    if not hasattr(config, "window_size"):
        with suppress(RuntimeError, TypeError, ValueError), torch.no_grad():
            network(torch.zeros(1, 3, *size))
            return size
    own = getattr(config, "image_size", size)
    return [own, own] if isinstance(own, int) else list(own)[-2:]


def _load_network(transformers: Any, source: str) -> Any:
    network, report = transformers.AutoModel.from_pretrained(
        source, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
    )
    missing = list(report["missing_keys"])
    # Classifiers of the ViT family are saved without the pooling layer, which they never use.
    if missing and all(key.startswith("pooler.") for key in missing):
        network.pooler, missing = None, []
    require_all_weights(source, missing)
    network = getattr(network, "vision_model", network)  # CLIP and its kin
    if "pixel_values" not in inspect.signature(network.forward).parameters:
        raise InputError(
            f'hub model "{source}" does not take pictures',
            "use a vision model, such as hf:facebook/dinov2-small",
        )
    if hasattr(network.config, "mask_ratio"):  # masked autoencoders hide patches at random
        network.config.mask_ratio = 0.0
    return network


def _normalisation(transformers: Any, source: str) -> tuple[Any, Any]:
    try:
        settings = transformers.ImageProcessingMixin.get_image_processor_dict(source)[0]
    except OSError:
        warn(f'hub model "{source}" does not give its preprocessing; using that of ImageNet')
        settings = {}
    if settings.get("do_normalize") is False:
        return (0.0,), (1.0,)
    mean, std = settings.get("image_mean", IMAGENET_MEAN), settings.get("image_std", IMAGENET_STD)
    return torch.tensor(mean).flatten().tolist(), torch.tensor(std).flatten().tolist()
