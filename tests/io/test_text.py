import numpy as np
import pytest

from sgccca.errors import InputError
from sgccca.io import text

WORDS = ["frame", "camera", "0", "12.5", "-1", ",", ";", "\t", "\n", " ", "[", "|", "é", "Tür", "€"]
FOREIGN = ["門口", "вход", "😀", "−", "\u00a0"]


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_any_text_reads_back(tmp_path, encoding):
    rng, words = np.random.default_rng(0), WORDS + FOREIGN * (encoding != "cp1252")
    for length in rng.integers(0, 60, 60):
        written = "frame,camera\n" + "".join(rng.choice(words, length)) + "\n"
        (tmp_path / "a.txt").write_bytes(written.encode(encoding))
        assert text.read_text(tmp_path / "a.txt") == written


def test_the_last_line_of_a_file_can_settle_its_encoding(tmp_path):
    written = "Ã©\n" + "0,1\n" * 100_000 + "Café\n"
    (tmp_path / "a.txt").write_text(written, encoding="cp1252")
    assert text.read_text(tmp_path / "a.txt") == written


def test_beyond_the_sample_nothing_is_misread(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_SAMPLE", 8)
    for written in ("0,1,2,3é\n", "0,1\n" * 3 + "Café\n"):
        (tmp_path / "a.txt").write_text(written, encoding="utf-8")
        assert text.read_text(tmp_path / "a.txt") == written
    (tmp_path / "a.txt").write_text(written, encoding="cp1252")
    with pytest.raises(InputError, match="save it as UTF-8"):
        text.read_text(tmp_path / "a.txt")


@pytest.mark.parametrize(
    "content", [b"a,\x81", b"frame,x\n\0,1\n", b"frame,x\n0,1\n\0\0\0\0", b"\xff\xfea\0b", bytes(8)]
)
def test_what_is_no_text_is_refused(tmp_path, content):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(InputError, match="known encoding"):
        text.read_text(tmp_path / "a.txt")
