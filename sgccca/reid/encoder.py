"""A network with its preprocessing, which is the one path from crops to features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from sgccca.errors import InputError
from sgccca.utils.runtimes import IMAGENET_MEAN, IMAGENET_STD, weights_digest

REID_SIZE = (256, 128)
_LONGEST_SIDE = 2048


class Encoder(nn.Module):
    """Turns uint8 RGB crops [N, 3, H, W] into unit features [N, D].

    A feature is network((crop / 255 - mean) / std), divided by its length.

    Args:
        network: Gives [N, D], or maps [N, D, h, w], which are averaged.
        size: The height and width to which boxes are resized.
        mean: One value, or one for each colour; so is `std`.
        name: What results call the features; by default the network's class.

    >>> Encoder(nn.Flatten(), size=(4, 2))(torch.zeros(5, 3, 4, 2, dtype=torch.uint8)).shape
    torch.Size([5, 24])
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        network: nn.Module,
        size: Sequence[int] = REID_SIZE,
        mean: Sequence[float] = IMAGENET_MEAN,
        std: Sequence[float] = IMAGENET_STD,
        name: str | None = None,
    ) -> None:
        super().__init__()
        if len(size) != 2 or not all(0 < side <= _LONGEST_SIDE for side in size):
            raise InputError(
                f"crops cannot have the size {list(size)}",
                f"give a height and a width from 1 to {_LONGEST_SIDE}",
            )
        self.network, self.size = network, (int(size[0]), int(size[1]))
        self.name = name or type(network).__name__
        self.register_buffer("mean", torch.tensor(list(mean)).float().view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(list(std)).float().view(-1, 1, 1))

    def forward(self, crops: Tensor) -> Tensor:
        pixels = crops.contiguous().to(self.mean.dtype, copy=True)  # reordering bytes is cheaper
        output = self.network(pixels.sub_(255 * self.mean).div_(255 * self.std))
        if not (
            isinstance(output, Tensor) and output.dim() in (2, 4) and len(output) == len(crops)
        ):
            found = list(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise InputError(
                f"encoder {self.name} gives {found} for {len(crops)} crops",
                "use a model that gives one vector per crop",
            )
        return normalize((output.mean((2, 3)) if output.dim() == 4 else output).float())

    def digest(self) -> str:
        """Changes with the weights, the layers and the preprocessing."""
        return weights_digest(self, f"{self.size}{self.network!r}")
