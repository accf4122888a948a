import io
import subprocess
import sys

import pytest

from sgccca.cli import main
from sgccca.cli.commands import check
from sgccca.cli.output import Outcome

# A command that warns, notes, draws a bar and prints, without the seconds that torch takes to load.
_COMMAND = """
import sys
from tqdm import tqdm
from sgccca.cli import main
from sgccca.cli.commands import check
from sgccca.cli.output import Outcome
from sgccca.errors import note, warn

def run(arguments):
    warn("a warning"), note("a note"), note("a note"), list(tqdm(range(3))), print("chatter")
    return Outcome({}, "the result", 1)

check.run = run
sys.exit(main(["check", "rig"]))
"""


def run(redirection):
    words = ["sh", "-c", f'"$0" -c "$1" {redirection}', sys.executable, _COMMAND]
    return subprocess.run(words, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
def test_a_useless_standard_error_ends_no_command(redirection):
    done = run(redirection)
    assert (done.returncode, done.stdout) == (1, "the result\n")


def test_a_note_is_printed_once():
    assert run("").stderr.count("note: a note\n") == 1


def test_what_standard_output_cannot_encode_is_escaped(monkeypatch):
    written = io.BytesIO()
    monkeypatch.setattr(check, "run", lambda arguments: Outcome({}, "0.9 ± 0.1"))
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written, "ascii"))
    assert main(["check", "rig"]) == 0
    assert written.getvalue() == b"0.9 \\xb1 0.1\n"
