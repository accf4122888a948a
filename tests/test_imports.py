import ast
import re


def test_every_name_that_the_docs_import_exists(repository):
    pages = [
        page for kind in ("*.md", "docs/*.md", "examples/*.py") for page in repository.glob(kind)
    ]
    text = "\n".join(page.read_text() for page in pages)
    imports = re.findall(r"^from (sgccca\S*) import (.*)$", text, re.MULTILINE)
    shown = {f"{module}:{name}" for module, names in imports for name in names.split(", ")}
    shown |= {":".join(n.rsplit(".", 1)) for n in re.findall(r"`(sgccca(?:\.\w+)+)\(", text)}
    assert "sgccca.simulate:simulate" in shown
    for module, _, name in (name.partition(":") for name in shown):
        assert hasattr(__import__(module, fromlist=[name]), name), name  # as `from` imports it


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
