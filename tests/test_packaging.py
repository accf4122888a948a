"""What gets installed, and what the core may import."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from hydra import compose, initialize_config_module
from hydra.utils import get_object
from omegaconf import OmegaConf

import sgccca
from tests.runs import SMALL, metrics_of

SHIPPED = {
    "sgccca": "sgccca",
    "conf": "sgccca/conf",
    "datamodules": "sgccca/datamodules",
    "lightning_modules": "sgccca/lightning_modules",
}


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built from a copy, so that no stale build folder can add to it."""
    source = tmp_path_factory.mktemp("source")
    for folder in SHIPPED:
        shutil.copytree(
            repository / folder, source / folder, ignore=shutil.ignore_patterns("__pyc*")
        )
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(repository / file, source)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True)
    return next(source.glob("dist/*.whl"))


def test_the_wheel_holds_everything_under_one_name(repository, wheel):
    expected = {
        f"{home}/{path.relative_to(repository / folder).as_posix()}"
        for folder, home in SHIPPED.items()
        for path in (repository / folder).rglob("*")
        if path.is_file() and path.suffix not in (".pyc", ".nbi", ".nbc")
    } - {"sgccca/datamodules.pyi", "sgccca/lightning_modules.pyi"}  # they serve a checkout
    held = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert held == expected


def test_the_installed_command_trains_outside_the_checkout(wheel, tmp_path):
    site = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site]
    subprocess.run([*pip, wheel], check=True)
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "check": True}
    where = [sys.executable, "-c", "import sgccca.conf as c; print(c.__file__)"]
    assert subprocess.run(where, capture_output=True, text=True, **outside).stdout.startswith(
        str(site)
    )
    subprocess.run([site / "bin/sgccca", "train", *SMALL, "output_dir=run"], **outside)
    assert metrics_of(tmp_path / "run")["test"]["ari"] > 0.5


def imported_by(code):
    script = f"{code}\nimport json, sys; print(json.dumps(list(sys.modules)))"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return {name.partition(".")[0] for name in json.loads(done.stdout.splitlines()[-1])}


def test_the_core_imports_no_lightning_hydra_or_wandb(repository):
    programs = {"cli", "experiment", "__main__.py", "pretrain.py"}
    modules = [
        ".".join(path.relative_to(repository).with_suffix("").parts).removesuffix(".__init__")
        for path in (repository / "sgccca").rglob("*.py")
        if not programs & set(path.relative_to(repository).parts)
    ]
    loaded = imported_by(f"import {', '.join(modules)}")
    assert "torch" in loaded
    assert not loaded & {"lightning", "pytorch_lightning", "hydra", "omegaconf", "wandb", "dgl"}


def test_help_imports_nothing_heavy():
    code = "from sgccca.cli import main\ntry: main(['--help'])\nexcept SystemExit: pass"
    assert not imported_by(code) & {"torch", "numpy", "pandas", "hydra"}


def test_every_public_name_exists():
    assert all(callable(getattr(sgccca, name)) for name in sgccca.__all__)


def targets(node):
    if isinstance(node, dict):
        yield from [node["_target_"]] if "_target_" in node else []
        for value in node.values():
            yield from targets(value)


@pytest.mark.parametrize("group", ["setup", "method"])
def test_every_yaml_composes_and_names_real_code(repository, group):
    with initialize_config_module("sgccca.conf", version_base="1.3"):
        for file in (repository / "conf" / group).glob("*.yaml"):
            config = compose("config", [f"{group}={file.stem}", "output_dir=unused"])
            assert all(callable(get_object(t)) for t in targets(OmegaConf.to_container(config)))
            name = (
                config.setup.name if group == "setup" else get_object(config.method._target_).name
            )
            assert name == file.stem
