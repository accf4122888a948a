"""Lists what users' programs may rely on: `python -m tests.surface` records what is new of it."""

import inspect
import re
from inspect import get_annotations, signature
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
# What the YAML files of earlier releases named, and users' copies of them still do.
FORMER_TARGETS = ["sgccca.cli.study.StudySummary"]
# Users read these, and do not build them.
RETURNED = [
    "sgccca.Matches",
    "sgccca.Rig",
    "sgccca.calibrate.Calibration",
    "sgccca.calibrate.Verdict",
    "sgccca.check.Findings",
    "sgccca.check.Problem",
    "sgccca.methods.Examples",
    "sgccca.simulate.Conditions",
    "sgccca.simulate.Simulation",
]
# Members that the package's own modules share.
INTERNAL = {
    "sgccca.Batch": {"boxes_of", "num_slots", "num_views", "slot", "view"},
    "sgccca.Encoder": {"digest"},
    "sgccca.Footage": {"numbers"},
    "sgccca.Graph": {"edge_counts"},
    "sgccca.InputError": {"at"},
    "sgccca.Method": {"pairs_per_batch", "reads_ground"},
    "sgccca.Recording": {"fields", "with_shared_people"},
    "sgccca.Rig": {"has_lens", "lens"},
    "sgccca.check.Problem": {"finding", "shared"},
    "sgccca.methods.raylink.RayLink": {"reads_ground"},
}
# Whose fields a function's `**keywords` are.
KEYWORDS = {
    "sgccca.simulate.simulate": "sgccca.simulate.Conditions",
    "sgccca.simulate.simulate_with_truth": "sgccca.simulate.Conditions",
    "sgccca.stress_test": "sgccca.stress.settings.Settings",
}


def recorded():
    return set(RECORD.read_text().splitlines())


def surface():
    """One line for each fact, so that an addition changes no line."""
    settings = dict(_settings())
    targets = {target for key, target in settings.items() if key.endswith("._target_")}
    names = {*(f"sgccca.{name}" for name in sgccca.__all__), *SHOWN_IN_DOCS}
    lines = {*_flags(), *_variables(), *(f"setting {key}" for key in settings)}
    for name in {*names, *targets, *FORMER_TARGETS} - {*RETURNED}:
        if name.startswith("sgccca."):
            lines |= set(_arguments(name, resolve_name(name)))
    for name in {*names, *RETURNED}:
        lines |= {f"python {name}", *_members(name, resolve_name(name))}
    return lines


def _arguments(name, function):
    yield f"python {name}"
    try:
        parameters = [p for p in signature(function).parameters.values() if p.name != "self"]
    except (TypeError, ValueError):  # a property, a constant or a built-in
        return
    required = []
    for place, own in enumerate(parameters):
        if own.kind in (own.VAR_POSITIONAL, own.VAR_KEYWORD):
            yield f"python {name}({'*' if own.kind == own.VAR_POSITIONAL else '**'})"
            if name in KEYWORDS:
                keywords = signature(resolve_name(KEYWORDS[name])).parameters.values()
                yield from (f"python {name}({_with_default(keyword)})" for keyword in keywords)
            continue
        where = "" if own.kind == own.KEYWORD_ONLY else f"{place}: "
        yield f"python {name}({where}{_with_default(own)})"
        required += [own.name] * (own.default is own.empty)
    yield f"python {name} requires ({', '.join(required)})"


def _with_default(parameter):
    if parameter.default is parameter.empty:
        return parameter.name
    plain = isinstance(parameter.default, bool | int | float | str | tuple | None)
    return f"{parameter.name}={repr(parameter.default) if plain else '...'}"


def _members(name, cls):
    if inspect.isclass(cls):
        own = [base for base in cls.__mro__ if base.__module__.startswith("sgccca")]
        if cls is not sgccca.Method and issubclass(cls, sgccca.Method):
            own = [cls]
        members = {member for base in own for member in [*vars(base), *get_annotations(base)]}
        if cls is sgccca.InputError:
            members |= set(vars(cls("", "")))
        for member in members - INTERNAL.get(name, set()):
            if not member.startswith("_"):
                value = getattr(cls, member, None)
                yield from _arguments(f"{name}.{member}", inspect.isroutine(value) and value)


def _variables():
    for file in Path(sgccca.__file__).parent.rglob("*.py"):
        for variable in re.findall(r'environ\.get\("(SGCCCA_\w+)"', file.read_text()):
            yield f"environment {variable}"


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
