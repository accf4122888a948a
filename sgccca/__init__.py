"""Cross-camera association: which boxes, seen at one instant, show the same person."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sgccca.data import Association, Batch, Graph
    from sgccca.errors import InputError
    from sgccca.methods import Method
    from sgccca.recording import Recording
    from sgccca.rig import Camera, Rig

__all__ = ["Association", "Batch", "Camera", "Graph", "InputError", "Method", "Recording", "Rig"]

# Imported on first use, so that `sgccca --help` does not wait for torch.
_HOMES = {
    "Association": "data",
    "Batch": "data",
    "Camera": "rig",
    "Graph": "data",
    "InputError": "errors",
    "Method": "methods",
    "Recording": "recording",
    "Rig": "rig",
}

# In a checkout, conf/, datamodules/ and lightning_modules/ lie beside this package, not in it.
if not (Path(__file__).parent / "conf").is_dir():
    __path__.append(str(Path(__file__).parent.parent))


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sgccca' has no attribute {name!r}")
    return getattr(import_module(f"sgccca.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
