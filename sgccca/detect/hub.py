"""An object detector from the Hugging Face hub, or from a folder in its layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from sgccca.detect.detector import LOWEST_SCORE, person_classes
from sgccca.detect.speedups import speed_up
from sgccca.errors import InputError
from sgccca.utils.devices import usable_device
from sgccca.utils.runtimes import hub_source, loading_from_hub, require_all_weights, weights_digest
from sgccca.video.picture import Picture, scaled

# Pixels: the smallest shorter side that DETR and its kin were trained on. Enlarging a small
# picture further adds no detail, and 800 takes three times as long.
_SMALLEST_SIDE = 480
_COARSEST_STRIDE = 32  # pixels; RT-DETR and D-FINE merge maps that must halve evenly down to it
_ROUNDING = 2.5  # grey levels; each of a resize's two passes may round the other way
_RESNET_DEPTHS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}


@dataclass(frozen=True, eq=False)
class _Input:
    """What the model's processor makes of any picture of one size."""

    size: tuple[int, int]  # width and height
    others: dict[str, Tensor]  # its mask for one picture, on the device


class HubDetector:
    """Any model that `AutoModelForObjectDetection` loads. Code that comes with it is never run.

    Args:
        model: A name on the hub, or a folder.
        device: By default a GPU, if there is one.
        size: The shorter side to which pictures are resized, in place of the model's own.
        label: The class to detect; by default that of people.
    """

    def __init__(
        self, model: str, device: str | None, size: int | None = None, label: str | None = None
    ) -> None:
        self._device, self._size = usable_device(device), size
        source, self.name = hub_source(model)
        with loading_from_hub(source) as transformers:
            self.network = _load_network(transformers, source, any_size=bool(size))
            self._processor = transformers.AutoImageProcessor.from_pretrained(
                source, trust_remote_code=False
            )
        self._classes = person_classes(self.network.config.id2label, label, self.name)
        settings = f"{self._processor.to_json_string()}{self._classes}{size}"
        self.digest = weights_digest(self.network, settings)
        self._inputs: dict[tuple[int, int], _Input | None] = {}
        self._gain, self._shift = _normalisation(self._processor).to(self._device)
        self._pixels = torch.empty(0, device=self._device)
        speed_up(self.network.to(self._device), self._device)

    def prepare(self, pictures: Sequence[Picture]) -> dict[str, Tensor]:
        """The pixels stay bytes until they are on the device."""
        if (size := pictures[0].size) not in self._inputs:
            self._inputs[size] = self._plain_input(size)
        if not (plain := self._inputs[size]):
            return self._processed([picture.image for picture in pictures])
        others = {k: v.expand(len(pictures), *v.shape[1:]) for k, v in plain.others.items()}
        return others | {"pixel_values": scaled(pictures, plain.size)}

    @torch.inference_mode()
    def find(self, prepared: dict[str, Tensor], size: tuple[int, int]) -> list[np.ndarray]:
        try:
            inputs = {name: value.to(self._device) for name, value in prepared.items()}
            if inputs["pixel_values"].dtype == torch.uint8:
                inputs["pixel_values"] = self._normalised(inputs["pixel_values"])
            output = self.network(**inputs)
        except (RuntimeError, ValueError) as error:  # a full GPU, or a size that it cannot take
            shape, reason = list(prepared["pixel_values"].shape), str(error).partition("\n")[0]
            cause = f"detector {self.name} fails on an input of {shape} ({reason})"
            raise InputError(cause, "try a smaller --batch-size, or another --size") from error
        found = self._processor.post_process_object_detection(
            output, threshold=LOWEST_SCORE, target_sizes=[size[::-1]] * len(output.logits)
        )
        people = []
        for objects in found:
            boxes = torch.cat([objects["boxes"], objects["scores"][:, None]], 1).cpu().numpy()
            people.append(boxes[np.isin(objects["labels"].cpu().numpy(), self._classes)])
        return people

    def _normalised(self, pixels: Tensor) -> Tensor:
        """In a buffer that is used again, as fresh memory costs several times the arithmetic."""
        count, _, height, width = pixels.shape
        if len(self._pixels) < pixels.numel():
            self._pixels = torch.empty(pixels.numel(), device=self._device)
        rows = self._pixels[: pixels.numel()].view(count, height, width * 3)
        rows.copy_(pixels.permute(0, 2, 3, 1).flatten(2))
        torch.addcmul(self._shift.repeat(width), rows, self._gain.repeat(width), out=rows)
        return rows.view(count, height, width, 3).permute(0, 3, 1, 2)

    def _processed(self, images: list[Image.Image]) -> dict[str, Tensor]:
        size = self._input_size(*images[0].size)
        return dict(self._processor(images=images, size=size, return_tensors="pt"))

    def _plain_input(self, size: tuple[int, int]) -> _Input | None:
        """None if the processor does more than scale and normalise, as a trial on noise shows."""
        noise = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
        image = Image.fromarray(noise)
        others = {name: value.to(self._device) for name, value in self._processed([image]).items()}
        theirs = others.pop("pixel_values")
        plain = _Input((theirs.shape[-1], theirs.shape[-2]), others)
        ours = scaled([Picture(image)], plain.size).to(self._device)
        levels = (theirs - self._shift[:, None, None]) / self._gain[:, None, None]
        return plain if (levels - ours).abs().max() < _ROUNDING else None

    def _input_size(self, width: int, height: int) -> dict[str, int]:
        own = {key: side for key, side in dict(self._processor.size).items() if side}
        shortest = own.get("shortest_edge")
        if self._size:
            scale = self._size / (shortest or min(own.values()))
            step = 1 if shortest else _COARSEST_STRIDE
            return {key: max(round(side * scale / step), 1) * step for key, side in own.items()}
        if shortest:
            own["shortest_edge"] = min(shortest, max(min(width, height), _SMALLEST_SIDE))
        return own


def _load_network(transformers: Any, source: str, any_size: bool) -> Any:
    config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
    for fixed in ("anchor_image_size", "eval_size"):  # tie anchors and positions to one size
        if any_size and hasattr(config, fixed):
            setattr(config, fixed, None)
    network, report = transformers.AutoModelForObjectDetection.from_pretrained(
        source,
        config=config,
        key_mapping=_replace_timm_resnet(transformers, config),
        dtype=torch.float32,
        trust_remote_code=False,
        output_loading_info=True,
    )
    require_all_weights(source, list(report["missing_keys"]))
    return network


def _replace_timm_resnet(transformers: Any, config: Any) -> dict[str, str] | None:
    """Give `config` transformers' own ResNet in place of timm's, which needs torchvision.

    The two compute the same function. Returns the patterns that rename the weights.
    """
    timm = getattr(config, "backbone_config", None)
    depths = _RESNET_DEPTHS.get(getattr(timm, "backbone", ""))
    if timm is None or depths is None or timm.output_stride not in (None, 32):
        return None
    config.backbone_config = transformers.ResNetConfig(depths=depths, out_indices=timm.out_indices)
    layers = {("conv1", "bn1"): "embedder.embedder"}
    for stage, depth in enumerate(depths):
        for block in range(depth):
            old, new = rf"layer{stage + 1}\.{block}\.", f"encoder.stages.{stage}.layers.{block}"
            layers[rf"{old}downsample\.0", rf"{old}downsample\.1"] = f"{new}.shortcut"
            layers |= {(f"{old}conv{n}", f"{old}bn{n}"): f"{new}.layer.{n - 1}" for n in (1, 2, 3)}
    return {
        rf"backbone\.conv_encoder\.model\.{old}\.": f"backbone.model.{new}.{part}."
        for pair, new in layers.items()
        for old, part in zip(pair, ("convolution", "normalization"), strict=True)
    }


def _normalisation(processor: Any) -> Tensor:
    """[2, 3] the gain and the shift that take each colour's bytes to the network's input."""
    scale = processor.rescale_factor if processor.do_rescale else 1.0
    stated = (processor.image_mean, processor.image_std) if processor.do_normalize else (0.0, 1.0)
    mean, std = (torch.tensor(value).expand(3) for value in stated)
    return torch.stack([scale / std, -mean / std])
