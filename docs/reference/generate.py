"""Writes the reference from the code: `make docs`, or `python docs/reference/generate.py`."""

import argparse
import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from hydra.utils import get_object

import sgccca
from sgccca.cli import command_parser
from sgccca.utils.files import write_text

FOLDER = Path(__file__).parent
_CONF = FOLDER.parent.parent / "conf"
_NOTICE = "<!-- Made by generate.py from the code. Edit the code, then run `make docs`. -->\n\n"

# The public names beside `sgccca.__all__`, by module. None stands for the module's `__all__`.
_MODULES: dict[str, tuple[str, ...] | None] = {
    "sgccca": None,
    "sgccca.parts": None,
    "sgccca.methods": ("Examples",),
    "sgccca.simulate": None,
    "sgccca.stress.settings": ("Settings",),
    "sgccca.metrics.tracking": (
        *("count_labelled_boxes", "count_boxes", "count_points", "split_after_absence"),
    ),
}
_GROUPS = ("method", "tracker", "setup", "recordings", "metrics", "callbacks", "trainer", "logger")


def pages() -> dict[Path, str]:
    parts = {"commands.md": _commands(), "config.md": _config(), "python.md": _python()}
    return {
        FOLDER / name: _NOTICE + "\n\n".join(filter(None, blocks)) + "\n"
        for name, blocks in parts.items()
    }


def _commands() -> Iterator[str]:
    yield "# Commands"
    parser = command_parser()
    yield _prose(parser.epilog)
    (choices,) = (a for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    for name, command in sorted(choices.choices.items()):
        yield f"## {name}"
        yield _prose(command.description)
        rows = [_option(action) for action in command._actions if action.dest != "help"]
        yield "\n".join(["| Argument | Meaning |", "|---|---|", *rows]) if rows else ""


def _option(action: argparse.Action) -> str:
    value = action.metavar or "|".join(map(str, action.choices or [action.dest.upper()]))
    words = [", ".join(action.option_strings)] if action.option_strings else []
    if action.nargs != 0:
        words += [value] if isinstance(value, str) else value
    form = " ".join(words) + "..." * (action.nargs in ("+", "*"))
    meaning = (action.help or "") % vars(action)
    if action.required and action.option_strings:
        meaning += " (required)"
    return f"| <code>{_text(form)}</code> | {_text(meaning)} |"


def _text(cell: str) -> str:
    return cell.replace("<", "&lt;").replace("|", "&#124;").replace("*", r"\*")


def _config() -> Iterator[str]:
    yield "# Configuration"
    yield "These are the files in `conf/`, each followed by the description of the code it names."
    yield from ("## Top level", _fenced((_CONF / "config.yaml").read_text("utf-8"), "yaml"))
    described = set()
    for file in (file for group in _GROUPS for file in sorted((_CONF / group).glob("*.yaml"))):
        text = file.read_text("utf-8").replace("# @package _global_\n", "")
        yield from (f"## {file.parent.name}: {file.stem}", _fenced(text, "yaml"))
        for target in re.findall(r"_target_: (sgccca\S+)", text):
            code = get_object(target)
            module = import_module(code.__module__)
            for name, thing in ((module.__name__, module), (code.__name__, code)):
                if thing.__doc__ and thing not in described:
                    described.add(thing)
                    yield f"**`{name}`**: {_prose(thing.__doc__)}"


def _python() -> Iterator[str]:
    yield "# Python"
    yield _prose(sgccca.__doc__)
    for name, chosen in _MODULES.items():
        module = import_module(name)
        yield f"## Module {name}"
        for public in chosen or module.__all__:
            source = textwrap.dedent(inspect.getsource(getattr(module, public)))
            yield f"### {public}"
            yield from _definition(ast.parse(source).body[0], source.splitlines())


def _definition(node: Any, lines: list[str]) -> Iterator[str]:
    """A function or a class: its signature and fields as written, its docstring, its methods."""
    if isinstance(node, ast.FunctionDef):
        yield from (_fenced(_signature(node)), _prose(ast.get_docstring(node)))
        return
    methods = [part for part in node.body if isinstance(part, ast.FunctionDef)]
    head = [lines[node.lineno - 1]]
    for part in node.body:
        if isinstance(part, ast.AnnAssign | ast.Assign):
            head += lines[part.lineno - 1 : part.end_lineno]
    head += [textwrap.indent(_signature(m), "    ") for m in methods if m.name == "__init__"]
    yield from (_fenced("\n".join(head)), _prose(ast.get_docstring(node)))
    for method in methods:
        if not method.name.startswith("_") and ast.get_docstring(method):
            yield from _definition(method, lines)


def _signature(node: ast.FunctionDef) -> str:
    marks = [f"@{d.id}" for d in node.decorator_list if isinstance(d, ast.Name)]
    returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
    line = f"def {node.name}({ast.unparse(node.args)}){returns}"
    return "\n".join([*marks, *textwrap.wrap(line, 96, subsequent_indent="    ")])


def _prose(docstring: str | None) -> str:
    """Markdown from a docstring: its examples become code, and `Args:` and the like lists."""
    blocks = []
    for block in inspect.cleandoc(docstring or "").split("\n\n"):
        title, _, entries = block.partition("\n")
        if block.startswith(">>>"):
            block = _fenced(block, "pycon")
        elif re.fullmatch(r"[A-Z][\w ]*:", title) and entries.startswith("    "):
            entries = re.sub(r"^(\S[^:\n]*): ", r"- `\1`: ", textwrap.dedent(entries), flags=re.M)
            block = f"{title}\n\n{entries}"
        blocks.append(block)
    return "\n\n".join(blocks)


def _fenced(code: str, language: str = "python") -> str:
    return f"```{language}\n{code.strip()}\n```"


if __name__ == "__main__":
    for path, page in pages().items():
        write_text(path, page)
