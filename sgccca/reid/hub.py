"""A general vision model from the Hugging Face hub, or from a folder in its layout."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sgccca.errors import InputError, warn
from sgccca.reid.encoder import IMAGENET_MEAN, IMAGENET_STD, Encoder, import_extra

# A standing person, at the size of the paper's own model. The hub models' usual centre crop
# would cut off the head and the feet.
_SIZE = (128, 64)


def load_hub_model(model: str) -> Encoder:
    """The model without its task head. Code that comes with a model is never run."""
    transformers = import_extra("transformers", "hf")
    folder = Path(model).expanduser()
    source, name = (str(folder), folder.resolve().name) if folder.is_dir() else (model, model)
    with _quiet(transformers.logging):
        network = _load_network(transformers, source)
        mean, std = _normalisation(transformers, source)
    patch = getattr(network.config, "patch_size", 1)
    patch = patch if isinstance(patch, int) else 1
    size = [round(side / patch) * patch for side in _SIZE]
    return Encoder(_Pooled(network), size, mean, std, f"hf:{name}")


class _Pooled(nn.Module):
    """One vector per picture: the model's own pooling, else its first token or its maps."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        stretch = "interpolate_pos_encoding"  # lets a model that was trained on squares see ours
        self._options = (
            {stretch: True} if stretch in inspect.signature(model.forward).parameters else {}
        )

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.model(pixel_values=pixels, **self._options)
        if output.get("pooler_output") is not None:
            return output["pooler_output"]
        hidden = output["last_hidden_state"]
        return hidden[:, 0] if hidden.dim() == 3 else hidden


def _load_network(transformers: Any, source: str) -> Any:
    try:
        with torch.random.fork_rng([]):
            network, report = transformers.AutoModel.from_pretrained(
                source, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
            )
    except Exception as error:  # the hub, its HTTP client and each file format have their own
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f'hub model "{source}" cannot be loaded ({reason})',
            "check the name and the connection, or give a folder that holds the model",
        ) from error
    missing = sorted(report["missing_keys"])
    # Classifiers of the ViT family are saved without the pooling layer, which they never use.
    if missing and all(key.startswith("pooler.") for key in missing):
        network.pooler, missing = None, []
    if missing:
        raise InputError(
            f'hub model "{source}" lacks {len(missing)} of its weights, as {missing[0]}',
            "use a complete model",
        )
    network = getattr(network, "vision_model", network)  # CLIP and its kin
    if "pixel_values" not in inspect.signature(network.forward).parameters:
        raise InputError(
            f'hub model "{source}" does not take pictures',
            "use a vision model, such as hf:facebook/dinov2-small",
        )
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


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """The library would report the task head, which is left out on purpose."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
