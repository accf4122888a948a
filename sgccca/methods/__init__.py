"""Association methods. Each lives in the module that bears its name."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module

from sgccca.errors import InputError, suggest
from sgccca.methods.base import Examples, Method

__all__ = ["Examples", "Method", "method_class"]


def method_class(name: str) -> type[Method]:
    """The built-in method of that name, or a user's own whose module is already imported."""
    modules = [module.name for module in pkgutil.iter_modules(__path__)]
    for module in [name] if name in modules else modules:
        import_module(f"{__name__}.{module}")
    known = {vars(cls)["name"]: cls for cls in _descendants(Method) if "name" in vars(cls)}
    if name not in known:
        raise InputError(f'method "{name}" is unknown', suggest(name, sorted(known)))
    return known[name]


def _descendants(cls: type[Method]) -> Iterator[type[Method]]:
    for child in cls.__subclasses__():
        yield child
        yield from _descendants(child)
