"""Workers and clusters give one process's result, whatever is killed."""

import json
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from benchmarks.footage import write_video
from sgccca import InputError, InputWarning, detect_people
from sgccca.detect.job import detect_rig
from sgccca.detect.options import DetectOptions
from sgccca.detect.sources import open_sources
from sgccca.utils.pools import Processes
from tests.detect.made import red_boxes, with_red_box

# It logs each picture. The first process to see the box at 76 is killed.
_DETECTOR = """
import os, signal
from pathlib import Path
from tests.detect.made import red_boxes

def find(pictures):
    boxes = red_boxes(pictures)
    with open("seen", "a") as log:
        log.write(f"{os.getpid()}\\n" * len(pictures))
    if any(76 in own[:, 0] for own in boxes) and Path("fatal").exists():
        Path("fatal").unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    return boxes
"""
OWN = "py:own.py:find"


@pytest.fixture(autouse=True)
def footage(tmp_path, monkeypatch, repository):
    """Two cameras of three parts each. The box is at 76 only in the last part of the first."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(repository))
    Path("own.py").write_text(_DETECTOR)
    places = [n // 2 % 16 * 4 for n in range(150)]
    write_video(Path("a.mp4"), map(with_red_box, [*places, 76]), rate=5, qp="0", g="20")
    write_video(Path("b.avi"), map(with_red_box, [0, *places[::-1]]), "ffv1", rate=5)


@pytest.fixture
def ray(monkeypatch):
    """Ray, kept to localhost."""
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on Linux too
    pytest.importorskip("ray.cluster_utils")
    monkeypatch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
    # Even without dashboard and statistics, this server asks the clouds' metadata services.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
    return sys.modules["ray"]


def detected(name, **options):
    """The table and the colours, and the process that saw each picture."""
    Path("seen").write_text("")
    sources, colours = open_sources([Path("a.mp4"), Path("b.avi")]), Path(f"{name}.npy")
    detect_rig(sources, Path(name), DetectOptions(OWN, **options), colours)
    files = Path(name, "detections.csv").read_bytes(), colours.read_bytes()
    return files, Path("seen").read_text().split()


def test_a_killed_worker_loses_only_its_part():
    alone, once = detected("alone")
    Path("fatal").touch()
    with pytest.warns(InputWarning, match="a worker died with status -9"):
        shared, seen = detected("shared", workers=2)
    assert shared == alone
    assert len(set(seen) - set(once)) >= 2
    assert len(seen) == len(once) + 12  # the last part of the first camera


def test_a_killed_run_resumes_and_a_finished_one_is_not_trusted_again(sgccca):
    words = "detect", "a.mp4", "b.avi", "--detector", OWN, "--json", "-o"
    Path("fatal").touch()
    killed = subprocess.run([sys.executable, "-m", "sgccca", *words, "rig"], capture_output=True)
    assert (killed.returncode, list(Path("rig").glob("[!.]*"))) == (-signal.SIGKILL, [])
    for cached in (128, 0):  # the weights behind the function may have changed
        assert json.loads(sgccca(*words, "rig")[1])["cameras"]["a"]["cached"] == cached
        Path(f"{cached}.csv").write_bytes(Path("rig/detections.csv").read_bytes())
    assert Path("128.csv").read_bytes() == Path("0.csv").read_bytes()


def test_a_function_that_cannot_be_sent_is_refused():
    with pytest.raises(InputError, match="top level of a module"):
        detect_people("a.mp4", "rig", lambda pictures: red_boxes(pictures), workers=2)


def test_an_address_without_a_cluster_is_refused(ray):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{deaf.getsockname()[1]}", "head"):
            with pytest.raises(InputError, match="no Ray cluster answers"):
                detect_people("a.mp4", "rig", red_boxes, ray=address)


def test_workers_take_the_gpus_in_turn(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,3")
    started = []

    class Process:
        def __init__(self, target, args):
            self.start = lambda: started.append(args[-1])

    monkeypatch.setattr("multiprocessing.context.SpawnContext.Process", Process)
    pool = Processes(int, 3, spread=True)
    for slot in range(3):
        pool._pipe(slot).close()
    assert started == ["5", "3", "5"]


def test_a_ray_cluster_of_two_nodes_gives_the_same(ray):
    cluster = ray.cluster_utils.Cluster()
    node = {"num_cpus": 1, "object_store_memory": 80 * 2**20, "include_dashboard": False}
    try:
        for _ in range(2):
            cluster.add_node(**node, node_ip_address="127.0.0.1")
        alone, once = detected("alone")
        Path("fatal").touch()
        shared, seen = detected("shared", ray=cluster.address)
    finally:
        cluster.shutdown()
    assert shared == alone
    assert len(set(seen) - set(once)) >= 2
    assert (Path("fatal").exists(), len(seen)) == (False, len(once) + 12)
