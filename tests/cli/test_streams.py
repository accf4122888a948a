import subprocess
import sys

import pytest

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
