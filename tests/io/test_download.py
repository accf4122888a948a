import hashlib
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from sgccca import InputError
from sgccca.io import download

FILES = {"Set/a.txt": b"first", "Set/deep/b.txt": b"second" * 1000}


class Handler(SimpleHTTPRequestHandler):
    """Gives the server's `faults` first: a status, or "cut" for half a body."""

    def do_GET(self):
        if not self.server.faults or (fault := self.server.faults.pop(0)) is None:
            return super().do_GET()
        self.send_response(200 if fault == "cut" else fault)
        self.send_header("Content-Length", "9" if fault == "cut" else "0")
        if fault == 429:
            self.send_header("Retry-After", "77")
        self.end_headers()
        return self.wfile.write(b"half" * (fault == "cut"))


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A local stand-in for the public addresses; its `folder` holds what it serves."""
    folder = tmp_path / "served"
    httpd = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
    lines = ["path\tsha256\turl"]
    for path, content in FILES.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
        url = f"http://127.0.0.1:{httpd.server_port}/{path}"
        lines.append(f"{path}\t{hashlib.sha256(content).hexdigest()}\t{url}")
    (tmp_path / "sources.tsv").write_text("\n".join(lines))
    monkeypatch.setattr(download, "_SOURCES", tmp_path / "sources.tsv")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    httpd.folder, httpd.faults, httpd.waits = folder, [], []
    clock = SimpleNamespace(sleep=httpd.waits.append, time=time.time)
    monkeypatch.setattr("urllib3.util.retry.time", clock)
    threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
    yield httpd
    stop(httpd)


def stop(server):
    server.shutdown()
    server.server_close()


def contents(root):
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}


def test_first_use_downloads_and_later_use_needs_no_network(server, tmp_path, capsys):
    root = tmp_path / "data"
    assert download.fetch(root, "Set", "research only") == root / "Set"
    assert contents(root) == FILES
    shown = capsys.readouterr().err
    assert "Licence: research only" in shown
    assert "2/2" in shown
    (tmp_path / "ordinary").touch()
    assert (root / "Set/a.txt").stat().st_mode == (tmp_path / "ordinary").stat().st_mode
    stop(server)
    assert download.fetch(root, "Set", "research only") == root / "Set"


def test_a_truncated_file_is_discarded_and_the_next_call_goes_on(server, tmp_path):
    root = tmp_path / "data"
    (server.folder / "Set/deep/b.txt").write_bytes(b"second")
    with pytest.raises(InputError, match=r"b\.txt: .* does not have the pinned checksum"):
        download.fetch(root, "Set", "")
    assert not (root / "Set/deep/b.txt").exists()

    (server.folder / "Set/deep/b.txt").write_bytes(FILES["Set/deep/b.txt"])
    (server.folder / "Set/a.txt").unlink()  # it must not be asked for again
    download.fetch(root, "Set", "")
    assert contents(root) == FILES


def test_a_busy_server_is_asked_again_when_it_says(server, tmp_path):
    server.faults += [429, 503, "cut", None, 500]
    download.fetch(tmp_path / "data", "Set", "")
    assert contents(tmp_path / "data") == FILES
    assert server.waits == [77, 2]


@pytest.mark.parametrize("faults", [[429] * 7, [404]])
def test_a_server_that_keeps_refusing_leaves_a_download_that_resumes(server, tmp_path, faults):
    server.faults += [None, *faults]
    with pytest.raises(InputError, match=f"status {faults[0]}.*resumes after the 1 of 2 files"):
        download.fetch(tmp_path / "data", "Set", "")
    download.fetch(tmp_path / "data", "Set", "")
    assert contents(tmp_path / "data") == FILES


def test_offline_the_message_says_which_files_go_where(server, tmp_path):
    stop(server)
    root = tmp_path / "data"
    with pytest.raises(InputError, match="cannot be downloaded") as error:
        download.fetch(root, "Set", "")
    for path, content in FILES.items():
        assert f"{root / path}\n    from http://127.0.0.1" in str(error.value)
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).write_bytes(content)
    download.fetch(root, "Set", "")
    assert contents(root) == FILES


def test_the_pinned_checksums_are_those_of_the_real_files(real_data):
    for folder in ("EPFL-Laboratory", "EPFL-Terrace", "EPFL-Basketball", "Wildtrack", "MVOR"):
        sources = download._sources(folder)
        assert sources
        for source in sources:
            assert (
                hashlib.sha256((real_data / source.path).read_bytes()).hexdigest() == source.sha256
            )
