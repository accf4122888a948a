"""Lists what users' programs may rely on: `python -m tests.surface` records what is new of it."""

import dataclasses
import inspect
from pathlib import Path
from pkgutil import resolve_name

from omegaconf import OmegaConf

import sgccca
import sgccca.conf
from sgccca.cli import _parser

RECORD = Path(__file__).with_name("surface.txt")
SHOWN_IN_DOCS = [
    "sgccca.calibrate.calibrate",
    "sgccca.check.check",
    "sgccca.simulate.simulate",
    "sgccca.simulate.simulate_with_truth",
    "sgccca.simulate.spoil",
    "sgccca.methods.raylink.RayLink",
    "sgccca.methods.sgc.SGC",
]
RETURNED = [
    "sgccca.calibrate.Calibration",
    "sgccca.calibrate.Verdict",
    "sgccca.check.Findings",
    "sgccca.check.Problem",
    "sgccca.simulate.Simulation",
]


def recorded():
    return set(RECORD.read_text().splitlines())


def surface():
    """One line for each fact, so that an addition changes no line."""
    settings = dict(_settings())
    targets = {target for key, target in settings.items() if key.endswith("._target_")}
    methods = {target for target in targets if target.startswith("sgccca.methods.")}
    names = {*(f"sgccca.{name}" for name in sgccca.__all__), *SHOWN_IN_DOCS, *RETURNED}
    lines = {*_flags(), *(f"setting {key}" for key in settings)}
    lines |= {f"python {target}" for target in targets if target.startswith("sgccca.")}
    for name in names | methods:
        lines |= set(_arguments(name, resolve_name(name)))
    for name in names:
        lines |= set(_members(name, resolve_name(name)))
    return lines


def _arguments(name, function):
    yield f"python {name}"
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # a property, a constant or a built-in
        return
    for place, own in enumerate(p for p in parameters if p.name != "self"):
        if own.kind in (own.POSITIONAL_OR_KEYWORD, own.KEYWORD_ONLY):
            default = "" if own.default is own.empty else "=..."
            where = "" if own.kind == own.KEYWORD_ONLY else f"{place}: "
            yield f"python {name}({where}{own.name}{default})"


def _members(name, cls):
    if inspect.isclass(cls):
        fields = [f.name for f in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
        own = [base for base in cls.__mro__ if base.__module__.startswith("sgccca")]
        if cls is not sgccca.Method and issubclass(cls, sgccca.Method):
            own = [cls]
        for member in {*fields, *(member for base in own for member in vars(base))}:
            if not member.startswith("_"):
                value = getattr(cls, member, None)
                yield from _arguments(f"{name}.{member}", inspect.isroutine(value) and value)


def _flags():
    (commands,) = (action.choices for action in _parser()._actions if action.choices)
    for command, parser in commands.items():
        for action in parser._actions:
            for flag in action.option_strings or [action.dest.upper()]:
                yield f"command {command} {flag}"


def _settings():
    folder = Path(sgccca.conf.__file__).parent
    for file in folder.rglob("*.yaml"):
        name = file.relative_to(folder).with_suffix("").as_posix()
        yield name, None
        yield from _leaves(f"{name}:", OmegaConf.to_container(OmegaConf.load(file)))


def _leaves(prefix, node):
    for key, value in node.items():
        if isinstance(value, dict) and value:
            yield from _leaves(f"{prefix}{key}.", value)
        elif key != "defaults":
            yield f"{prefix}{key}".replace(":_target_", ":._target_"), value


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in sorted(recorded() | surface())))
