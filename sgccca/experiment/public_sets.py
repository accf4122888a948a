"""The public recordings by name, read just as the setups read them."""

from importlib.resources import files
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import yaml

from sgccca.core.recording import Recording
from sgccca.errors import require_choice
from sgccca.utils.files import data_root


def public_sets() -> dict[str, dict[str, Any]]:
    """The configuration of each recording that a setup reads from the data root."""
    found: dict[str, Any] = {}
    for group in ("recordings", "setup"):
        for file in sorted(Path(str(files("sgccca.conf")), group).glob("*.yaml")):
            content = yaml.safe_load(file.read_bytes())
            found |= content.get("recordings", {}) if group == "setup" else content
    return {name: node for name, node in found.items() if isinstance(node, dict) and "root" in node}


def read_public_set(name: str, root: Path | None = None) -> Recording:
    require_choice("data set", name, sets := public_sets())
    settings: dict[str, Any] = sets[name] | {"root": data_root(root)}
    return resolve_name(settings.pop("_target_"))(**settings)
