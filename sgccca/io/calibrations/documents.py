"""XML, JSON, TOML and YAML as one kind of tree, told apart by their content."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from sgccca.errors import InputError
from sgccca.io.settings import Setting, as_setting, parse_settings, read_small_text
from sgccca.io.text import parse_xml


def read_document(path: Path) -> Setting | None:
    """None for any other text. A syntax error counts only if the suffix promises that syntax."""
    text, suffix = read_small_text(path), path.suffix.lower()
    text = re.sub(r"(?m)^```.*", "", text).replace("\u00a0", " ")  # as copied from a web page
    if not text.strip():
        raise InputError("is empty", "save the calibration again", path)
    try:
        if text.lstrip().startswith("<"):
            return as_setting(_plain(parse_xml(text, path)), path)
        for parse, own_suffix in ((json.loads, ".json"), (tomllib.loads, ".toml")):
            try:
                return as_setting(parse(text), path)
            except InputError:
                raise
            except ValueError as error:
                if suffix == own_suffix:
                    return _as_yaml_after_all(text, path, error)
    except RecursionError:
        raise InputError("is nested too deeply", "flatten it", path) from None
    try:
        return parse_settings(text, path)
    except InputError:
        if suffix in (".yml", ".yaml"):
            raise
        return None


def _as_yaml_after_all(text: str, path: Path, error: ValueError) -> Setting:
    """YAML's syntax takes in JSON's, and forgives a comma too many or a comment."""
    try:
        if (root := parse_settings(text, path)).is_mapping:
            return root
    except InputError:
        pass
    cause = f"is not valid {path.suffix[1:].upper()} ({error})"
    raise InputError(cause, "correct it there, or save the calibration again", path)


def _plain(element: Element) -> Any:
    """Words become a list, and children and attributes a mapping. OpenCV calls list items `_`."""
    if not len(element) and (not element.attrib or (element.text or "").strip()):
        words = [word.strip('"') for word in (element.text or "").split()]
        return words if len(words) > 1 else "".join(words)
    tags, children = [child.tag for child in element], list(map(_plain, element))
    if set(tags) == {"_"} or (len(set(tags)) == 1 < len(tags)) or tags == ["x", "y", "z"]:
        return children
    return {k: v for k, v in element.attrib.items() if k != "type_id"} | dict(
        zip(tags, children, strict=True)
    )
