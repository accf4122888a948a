import errno
import subprocess
import sys
from unittest.mock import Mock

import pytest

from sgccca import InputError
from sgccca.utils import files


@pytest.fixture(params=["nameless", "hidden"])
def old(request, tmp_path, monkeypatch):
    """A file to replace, under each kind of draft."""
    if request.param == "hidden":
        monkeypatch.setattr(files, "_open_nameless", lambda folder: None)
    files.write_text(tmp_path / "new folder" / "out.txt", "old")
    return tmp_path / "new folder" / "out.txt"


def test_a_file_is_replaced_only_once_it_is_whole(old):
    with files.atomic(old) as file:
        file.write(b"new")
        assert old.read_text() == "old"
    assert (list(old.parent.iterdir()), old.read_text()) == ([old], "new")


def test_a_failure_keeps_the_old_file_and_leaves_no_other(old):
    with pytest.raises(ZeroDivisionError), files.atomic(old) as file:
        file.write(b"%d" % (1 // 0))
    assert (list(old.parent.iterdir()), old.read_text()) == ([old], "old")
    with pytest.raises(InputError, match="cannot be written"):
        files.write_text(old / "below a file", "")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a kill leaves a hidden draft")
def test_a_kill_leaves_nothing(tmp_path):
    script = """
import os, pathlib, sys
from sgccca.utils.files import atomic
with atomic(pathlib.Path(sys.argv[1])) as file:
    file.write(b"half" * 10**5)
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "out"]).returncode == -9
    assert not list(tmp_path.iterdir())


def test_the_data_root_is_the_first_that_applies(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.delenv("SGCCCA_DATA", raising=False)
    assert files.data_root() == tmp_path / "cache" / "data"
    for folder in ("shared/data", "project/data"):
        (tmp_path / folder).mkdir(parents=True)
        assert files.data_root().resolve() == tmp_path / folder
    monkeypatch.setenv("SGCCCA_DATA", "set")
    assert (files.data_root().name, files.data_root("given").name) == ("set", "given")


@pytest.mark.parametrize("words", ["associate RIG -o LONG", "simulate -o LONG", "check LONG"])
def test_a_name_that_is_too_long_is_refused_plainly(sgccca, tmp_path, words):
    paths = {"RIG": tmp_path / "rig", "LONG": tmp_path / ("x" * 300)}
    assert sgccca("simulate", "-o", paths["RIG"], "--frames", 3)[0] == 0
    status, _, said = sgccca(*(paths.get(word, word) for word in words.split()))
    assert status == 2
    assert "File name too long" in said


@pytest.mark.parametrize(("number", "status"), [(errno.ENOSPC, 2), (errno.EPIPE, 0)])
def test_a_full_standard_output_is_an_error_and_a_closed_one_is_not(
    sgccca, tmp_path, monkeypatch, number, status
):
    monkeypatch.setattr(sys, "stdout", Mock(**{"write.side_effect": OSError(number, "no")}))
    found, _, said = sgccca("simulate", "-o", tmp_path / "rig", "--frames", 3)
    assert (found, "standard output" in said) == (status, bool(status))
