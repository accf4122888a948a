"""Cross-camera association and tracking: which boxes show the same person."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sgccca.core.batch import Association as Association
    from sgccca.core.batch import Batch as Batch
    from sgccca.core.batch import Graph as Graph
    from sgccca.core.recording import Footage as Footage
    from sgccca.core.recording import Recording as Recording
    from sgccca.core.scenes import to_batch as to_batch
    from sgccca.detect.job import detect_people as detect_people
    from sgccca.errors import InputError as InputError
    from sgccca.errors import InputWarning as InputWarning
    from sgccca.geometry.rig import Camera as Camera
    from sgccca.geometry.rig import Rig as Rig
    from sgccca.io.own_rig import read_rig as read_rig
    from sgccca.io.scores.matrices import pair_scores as pair_scores
    from sgccca.methods import Method as Method
    from sgccca.methods.checkpoint import load_method as load_method
    from sgccca.metrics.evaluation import score as score
    from sgccca.pipeline import Associator as Associator
    from sgccca.pipeline import Matches as Matches
    from sgccca.pipeline import Tracker as Tracker
    from sgccca.reid import Encoder as Encoder
    from sgccca.reid import embed as embed
    from sgccca.reid import load_encoder as load_encoder
    from sgccca.stress.trial import stress_test as stress_test
    from sgccca.tracking import Instants as Instants
    from sgccca.tracking import TrackingMethod as TrackingMethod
    from sgccca.tracking import Tracks as Tracks
    from sgccca.video import read_pictures as read_pictures

# The public API. Each name is imported on first use, so that `sgccca --help` is instant.
_PUBLIC = {
    "pipeline": ["Associator", "Matches", "Tracker"],
    "methods.checkpoint": ["load_method"],
    "core.batch": ["Association", "Batch", "Graph"],
    "detect.job": ["detect_people"],
    "errors": ["InputError", "InputWarning"],
    "io.own_rig": ["read_rig"],
    "io.scores.matrices": ["pair_scores"],
    "methods": ["Method"],
    "metrics.evaluation": ["score"],
    "video": ["read_pictures"],
    "core.recording": ["Footage", "Recording"],
    "reid": ["Encoder", "embed", "load_encoder"],
    "geometry.rig": ["Camera", "Rig"],
    "core.scenes": ["to_batch"],
    "tracking": ["Instants", "TrackingMethod", "Tracks"],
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
