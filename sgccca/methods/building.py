"""From a method's name and settings to the method."""

import inspect
import math
import pkgutil
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from sgccca.errors import InputError, suggest
from sgccca.methods.base import Method

_PLAIN_KINDS = {
    bool: ((bool, int), "true or false"),
    int: ((int,), "a whole number"),
    float: ((int, float), "a number"),
    str: ((str,), "text"),
}


def method_class(name: str) -> type[Method]:
    """The built-in method of that name, or a user's own whose module is already imported."""
    modules = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    for module in [name] if name in modules else modules:
        import_module(f"{__package__}.{module}")
    known = {vars(cls)["name"]: cls for cls in _descendants(Method) if "name" in vars(cls)}
    if name not in known:
        raise InputError(f'method "{name}" is unknown', suggest(name, sorted(known)))
    return known[name]


def _descendants(cls: type[Method]) -> Iterator[type[Method]]:
    for child in cls.__subclasses__():
        yield child
        yield from _descendants(child)


def build_method(cls: type[Method], settings: Mapping[str, Any]) -> Method:
    """`cls(**settings)`, with a plain message for a setting that it refuses."""
    known = inspect.signature(cls).parameters
    for name, value in settings.items():
        if name not in known:
            raise InputError(f'method {cls.name} has no setting "{name}"', suggest(name, known))
        # Unchecked, the word "no" would count as true.
        kinds, wanted = _PLAIN_KINDS.get(known[name].annotation, ((object,), ""))
        if not isinstance(value, kinds) or (isinstance(value, float) and math.isnan(value)):
            raise InputError(f"method.{name} is {value!r}", f"give {wanted or 'a number'}")
    try:
        return cls(**settings)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        cause = f"method {cls.name} cannot be built from its settings ({error})"
        raise InputError(cause, "correct the method.* values") from error
