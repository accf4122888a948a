import ast
import re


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
