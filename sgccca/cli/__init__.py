"""The `sgccca` command.

Each module in `commands` is one command. Its docstring is its help, and it defines
`add_arguments(parser)` and `run(arguments) -> Outcome`. It imports torch and the like inside
`run`, so that `--help` is instant.

`train` and `evaluate` are handed to Hydra by `sgccca.experiment`.
"""

import argparse
import io
import json
import pkgutil
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from typing import NoReturn

from sgccca.cli import commands
from sgccca.cli.output import Outcome, optional_stderr, plain_notes, plain_warnings, print_result
from sgccca.errors import InputError, without_passwords
from sgccca.utils.signals import Stopped, stopping_on_signals

_HYDRA_COMMANDS = {
    "train": "Train a method and test it, as in: sgccca train setup=S1 method=sgc",
    "evaluate": "Test a checkpoint or a ready method, as in: sgccca evaluate method=distance",
}
_TO_RESUME = {
    "train": "; to resume, repeat the command with this run's folder as output_dir",
    **dict.fromkeys(("detect", "embed", "live", "run"), "; repeat the command to go on"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    with optional_stderr():
        return _status(words)


def _status(words: list[str]) -> int:
    try:
        with stopping_on_signals(), plain_warnings(), plain_notes():
            return _run(words)
    except InputError as error:
        return _refuse(error, words)
    except OSError as error:
        if error.filename is None:
            raise
        # Merely asking whether a path exists can fail, as with a name that is too long.
        cause = f"cannot be used ({error.strerror})"
        return _refuse(InputError(cause, "check the path and its rights", error.filename), words)
    except Stopped as stop:
        print(f"interrupted{_TO_RESUME.get(''.join(words[:1]), '')}", file=sys.stderr)
        return stop.status


def _refuse(error: InputError, words: list[str]) -> int:
    print(f"error: {error}", file=sys.stderr)
    if "--json" in words:
        print(json.dumps({"error": str(error)}))
    return 2


def _run(words: list[str]) -> int:
    if words and words[0] in _HYDRA_COMMANDS:
        from sgccca.experiment.launch import launch

        launch(words[0], words[1:])
        return 0
    arguments = command_parser().parse_args(words)
    with redirect_stdout(sys.stderr):  # standard output is for the result alone
        outcome: Outcome = arguments.run(arguments)
    said = json.dumps(outcome.result, allow_nan=False) if arguments.json else outcome.text
    try:
        print_result(said)
    except OSError as error:
        sys.stdout = io.StringIO()  # else Python tries again as it exits
        if isinstance(error, BrokenPipeError):  # the reader has seen enough, as `head` does
            return outcome.status
        cause = f"standard output cannot be written ({error.strerror})"
        raise InputError(cause, "send it to a file with free space") from error
    return outcome.status


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(without_passwords(message))


def command_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "sgccca",
        description="Match and follow people across cameras, and measure how well.",
        epilog="The exit status is 0 when done, 1 if check found a fault, 2 for bad input or "
        "usage, and 128 + N after signal N.",
    )
    choices = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in _HYDRA_COMMANDS.items():
        choices.add_parser(name, help=summary, description=summary)
    for found in pkgutil.walk_packages(commands.__path__, f"{commands.__name__}."):
        if found.ispkg:
            continue
        module, name = import_module(found.name), found.name.rpartition(".")[2]
        description = module.__doc__ or ""
        command = choices.add_parser(
            name,
            help=description.partition("\n")[0],
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print one JSON object")
        command.set_defaults(run=module.run)
    return parser
