"""The manual matches the code. `make docs` builds its site, and checks its links."""

import runpy


def test_the_reference_is_that_of_the_code(repository):
    pages = runpy.run_path(str(repository / "docs" / "reference" / "generate.py"))["pages"]()
    assert [p.name for p, text in pages.items() if p.read_text("utf-8") != text] == [], "make docs"


def test_the_readme_lists_every_page(repository):
    readme = (repository / "README.md").read_text()
    pages = [page.relative_to(repository) for page in repository.glob("docs/**/*.md")]
    assert [page for page in pages if f"({page.as_posix()})" not in readme] == []


def test_every_folder_is_on_the_map(repository):
    layers = (repository / "docs" / "architecture.md").read_text()
    parts = [p for p in (repository / "sgccca").glob("[a-z]*") if p.is_dir() or p.suffix == ".py"]
    assert [p.name for p in parts if f"`{p.stem}{'/' * p.is_dir()}`" not in layers] == []
