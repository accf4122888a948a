"""Cross-camera association and tracking: which boxes show the same person."""

from pathlib import Path

import lazy_loader

# Each name in __init__.pyi is imported on first use, so that `sgccca --help` is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# In a checkout, conf/, datamodules/ and lightning_modules/ lie beside this package, not in it.
if not (Path(__file__).parent / "conf").is_dir():
    __path__.append(str(Path(__file__).parent.parent))
