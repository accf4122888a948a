"""RayLink for one live instant, where torch spends its time on starting a thousand operations.

Its steps are written again as loops for Numba. The batched modules of the same names define and
explain them, and a test holds the two to the same answers.
"""

from sgccca.methods.raylink.compiled.linkage import agglomerate
from sgccca.methods.raylink.compiled.model import CompiledRayLink

__all__ = ["CompiledRayLink", "agglomerate"]
