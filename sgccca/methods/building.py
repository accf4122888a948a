"""From a method's name and settings to the method."""

import inspect
import math
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from sgccca.errors import InputError, suggest
from sgccca.methods.base import Method

_Built = TypeVar("_Built")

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
        own = "or name a class of your own as package.module:Class, with --method or method="
        raise InputError(f'method "{name}" is unknown', f"{suggest(name, sorted(known))}; {own}")
    return known[name]


def named_class(method: str | type) -> type[Method]:
    """The class that a user named: by its `name`, as `package.module:Class`, or itself.

    This imports what it is told to, so it must never get text from a file.
    """
    if isinstance(method, str) and ":" not in method:
        return method_class(method)
    cls = imported(method, "method") if isinstance(method, str) else method
    shown = getattr(cls, "__name__", method)
    if not (isinstance(cls, type) and issubclass(cls, Method)):
        raise InputError(f"{shown} is not a Method", "name a subclass of sgccca.Method")
    if "name" not in vars(cls):  # its results and checkpoints would pass for its parent's
        raise InputError(f"{shown} has no name of its own", 'give the class name = "..."')
    return cls


def allow_imports_from_here() -> None:
    """Unlike `python script.py`, an installed command does not look in the current folder."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)


def imported(spec: str, kind: str) -> Any:
    """What `package.module:name` names; `kind` is what a message calls it."""
    allow_imports_from_here()
    try:
        return pkgutil.resolve_name(spec)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        fix = "write package.module:Class, for a module in this folder or on Python's path"
        raise InputError(f'{kind} "{spec}" cannot be imported ({error})', fix) from error


def _descendants(cls: type[Method]) -> Iterator[type[Method]]:
    for child in cls.__subclasses__():
        yield child
        yield from _descendants(child)


def build_method(cls: type[Method], settings: Mapping[str, Any]) -> Method:
    return built(cls, settings, "method", cls.name)


def built(cls: type[_Built], settings: Mapping[str, Any], kind: str, title: str) -> _Built:
    """`cls(**settings)`, with a plain message for a setting that it refuses."""
    known = inspect.signature(cls).parameters
    for name, value in settings.items():
        if name not in known:
            raise InputError(f'{kind} {title} has no setting "{name}"', suggest(name, known))
        # Unchecked, the word "no" would count as true.
        kinds, wanted = _PLAIN_KINDS.get(known[name].annotation, ((object,), ""))
        if not isinstance(value, kinds) or (isinstance(value, float) and math.isnan(value)):
            raise InputError(f"{kind}.{name} is {value!r}", f"give {wanted or 'a number'}")
    try:
        return cls(**settings)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        cause = f"{kind} {title} cannot be built from its settings ({error})"
        raise InputError(cause, f"correct the {kind}.* values") from error
