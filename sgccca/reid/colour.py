"""The encoder `colour`, which has no weights and so needs no download."""

from torch import Tensor, nn

from sgccca.ops.colour import stripe_colours
from sgccca.reid.encoder import Encoder

_SIZE = (48, 15)  # 54 pixels for each stripe


class StripeColours(nn.Module):
    def forward(self, crops: Tensor) -> Tensor:
        return stripe_colours(crops)


def colour_encoder() -> Encoder:
    return Encoder(StripeColours(), _SIZE, mean=(0.0,), std=(1.0,), name="colour")
