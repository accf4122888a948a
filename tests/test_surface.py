"""A program written against a release keeps working in every later one."""

import ast
import re

import sgccca
from tests.surface import SHOWN_IN_DOCS, recorded, surface


def test_nothing_that_was_released_is_gone():
    assert sorted(recorded() - surface()) == []


def test_what_is_new_is_recorded():
    assert sorted(surface() - recorded()) == [], "if it is meant, run python -m tests.surface"


def test_the_docs_import_public_names_only(repository):
    public = {*SHOWN_IN_DOCS, *(f"sgccca.{name}" for name in sgccca.__all__)}
    pages = [
        page for kind in ("*.md", "docs/*.md", "examples/*.py") for page in repository.glob(kind)
    ]
    text = "\n".join(page.read_text() for page in pages)
    imports = re.findall(r"^from (sgccca\S*) import (.*)$", text, re.MULTILINE)
    shown = {f"{module}.{name}" for module, names in imports for name in names.split(", ")}
    shown |= set(re.findall(r"`(sgccca(?:\.\w+)+)\(", text))
    assert set(SHOWN_IN_DOCS) <= shown <= public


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
