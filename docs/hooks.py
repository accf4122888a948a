"""Lets the site follow the manual's links out of `docs/`, as they work in a checkout.

Each file so linked becomes a page under `source/`, and the README becomes the front page.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

_ROOT = Path(__file__).parent.parent
_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#]+")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    waiting = ["README.md", *(f"docs/{file.src_uri}" for file in files.documentation_pages())]
    for path in waiting:  # it grows
        text = (_ROOT / path).read_text("utf-8")
        if path.endswith(".md"):
            targets = {_target(path, link) for link in _LINK.findall(text)}
            outside = {t for t in targets if not t.startswith("docs/") and (_ROOT / t).is_file()}
            waiting += sorted(outside - {*waiting})
            text = _relinked(path, text)
        else:
            text = f"# {path}\n\n````{Path(path).suffix[1:]}\n{text}````\n"
        if written := files.get_file_from_path(_page(path)):
            files.remove(written)
        shown = InclusionLevel.NOT_IN_NAV if _page(path).startswith("source/") else None
        level = shown or InclusionLevel.INCLUDED
        files.append(File.generated(config, _page(path), content=text, inclusion=level))
    return files


def _target(path: str, link: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), link))


def _page(path: str) -> str:
    """Where the site has this file of the checkout."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return "index.md" if path == "README.md" else f"source/{path.removesuffix('.md')}.md"


def _relinked(path: str, text: str) -> str:
    here = posixpath.dirname(_page(path)) or "."
    return _LINK.sub(lambda link: posixpath.relpath(_page(_target(path, link[0])), here), text)
