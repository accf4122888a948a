"""RayLink: a small network over viewing rays, pretrained on simulated rigs alone."""

from sgccca.methods.raylink.model import RayLink

__all__ = ["RayLink"]
