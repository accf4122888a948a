import os
from pathlib import Path

import pytest
import torch

from sgccca.cli import main
from sgccca.utils.files import data_root

os.environ["WANDB_MODE"] = "offline"
torch.set_num_threads(1)  # the test workers share the cores


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("there is no CUDA GPU")


@pytest.fixture(scope="session")
def real_data():
    """The folder of the public data sets. Tests never download them."""
    root = data_root().resolve()
    if not (root / "EPFL-Terrace").is_dir():
        pytest.skip("the public data sets are absent; set SGCCCA_DATA to their folder")
    return root


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SGCCCA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path / "cache"))  # where it stages tables


@pytest.fixture
def sgccca(capsys):
    """Run the real command in this process: (status, standard output, standard error)."""

    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run
