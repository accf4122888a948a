"""Cross-camera association: which boxes, seen at one instant, show the same person."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sgccca.association import Associator as Associator
    from sgccca.association import Matches as Matches
    from sgccca.checkpoint import load_method as load_method
    from sgccca.data import Association as Association
    from sgccca.data import Batch as Batch
    from sgccca.data import Graph as Graph
    from sgccca.errors import InputError as InputError
    from sgccca.errors import InputWarning as InputWarning
    from sgccca.io.own_rig import read_rig as read_rig
    from sgccca.io.scores.matrices import pair_scores as pair_scores
    from sgccca.methods import Method as Method
    from sgccca.metrics.evaluation import score as score
    from sgccca.pictures import read_pictures as read_pictures
    from sgccca.recording import Footage as Footage
    from sgccca.recording import Recording as Recording
    from sgccca.reid import Encoder as Encoder
    from sgccca.reid import embed as embed
    from sgccca.reid import load_encoder as load_encoder
    from sgccca.rig import Camera as Camera
    from sgccca.rig import Rig as Rig
    from sgccca.scenes import to_batch as to_batch
    from sgccca.stress.trial import stress_test as stress_test

# The public API. Each name is imported on first use, so that `sgccca --help` is instant.
_PUBLIC = {
    "association": ["Associator", "Matches"],
    "checkpoint": ["load_method"],
    "data": ["Association", "Batch", "Graph"],
    "errors": ["InputError", "InputWarning"],
    "io.own_rig": ["read_rig"],
    "io.scores.matrices": ["pair_scores"],
    "methods": ["Method"],
    "metrics.evaluation": ["score"],
    "pictures": ["read_pictures"],
    "recording": ["Footage", "Recording"],
    "reid": ["Encoder", "embed", "load_encoder"],
    "rig": ["Camera", "Rig"],
    "scenes": ["to_batch"],
    "stress.trial": ["stress_test"],
}
_HOMES = {name: module for module, names in _PUBLIC.items() for name in names}
__all__ = sorted(_HOMES)

# In a checkout, conf/, datamodules/ and lightning_modules/ lie beside this package, not in it.
if not (Path(__file__).parent / "conf").is_dir():
    __path__.append(str(Path(__file__).parent.parent))


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sgccca' has no attribute {name!r}")
    return getattr(import_module(f"sgccca.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
