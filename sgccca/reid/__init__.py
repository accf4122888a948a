"""Appearance features: the encoders, and the cached run of one over a recording's crops."""

from sgccca.reid.encoder import Encoder
from sgccca.reid.features import embed
from sgccca.reid.loading import load_encoder

__all__ = ["Encoder", "embed", "load_encoder"]
