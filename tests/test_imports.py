import ast
import re
import tomllib
from importlib.metadata import packages_distributions


def test_no_module_imports_a_private_name(repository):
    folders = ("sgccca", "datamodules", "lightning_modules", "benchmarks")
    found = [
        f"{file.name}: {alias.name}"
        for folder in folders
        for file in (repository / folder).rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("sgccca")
        for alias in node.names
        if re.match(r"_[^_]", alias.name)
    ]
    assert found == []


def test_every_dependency_is_imported(repository):
    source = "".join(
        file.read_text()
        for folder in ("sgccca", "datamodules", "lightning_modules")
        for file in (repository / folder).rglob("*.py")
    )
    owners = packages_distributions()
    modules = set(re.findall(r"^\s*(?:from|import) (\w+)", source, re.MULTILINE))
    used = {name.lower().replace("_", "-") for one in modules for name in owners.get(one, [])}
    listed = tomllib.loads((repository / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {re.match(r"[\w-]+", line)[0] for line in listed} - used == set()
