import re

import sgccca


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere(repository):
    broken = []
    for page in [repository / "README.md", *repository.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page(repository):
    readme = (repository / "README.md").read_text()
    assert [p.name for p in repository.glob("docs/*.md") if f"(docs/{p.name})" not in readme] == []


def test_every_public_name_and_every_module_is_on_its_map(repository):
    api, layers = ((repository / "docs" / p).read_text() for p in ("api.md", "architecture.md"))
    assert [name for name in sgccca.__all__ if not re.search(rf"`{name}\b", api)] == []
    parts = [p for p in (repository / "sgccca").glob("[a-z]*") if p.is_dir() or p.suffix == ".py"]
    assert [p.name for p in parts if not re.search(rf"`{p.stem}/?`", layers)] == []
