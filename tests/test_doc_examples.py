"""Only what the docs show is promised, so every Python block and import in them is run.

The reference is made from docstrings, whose examples run as doctests.
"""

import pkgutil
import re
from pathlib import Path

import pytest
from torch import nn

from sgccca.errors import NOTES
from tests.test_tutorial import blocks
from tests.video.made import numbered_video

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RIG = "cameras: {door: {video: door.mp4}}"


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_a_pages_python_runs_from_top_to_bottom(sgccca, page, tmp_path, monkeypatch):
    """Pages may use the simulated rig `square`, a rig `my_rig` with pictures, and a `network`."""
    monkeypatch.chdir(tmp_path)
    code = "".join(blocks(page, "python"))
    if "square" in code:
        assert sgccca("simulate", "-o", "square", "--frames", 20)[0] == 0
    if "my_rig" in code:
        Path("my_rig").mkdir()
        numbered_video(Path("my_rig/door.mp4"), 2)
        Path("my_rig/rig.yaml").write_text(RIG)
        Path("my_rig/detections.csv").write_text("frame,camera,x,y,w,h\n1,door,5,5,10,20\n")
    exec(compile(code, page.name, "exec"), {"network": nn.Conv2d(3, 8, 1)})


def test_every_name_that_the_docs_and_examples_mention_exists():
    files = [*PAGES, *ROOT.glob("examples/*.py"), *ROOT.glob("conf/**/*.yaml")]
    text = "\n".join(file.read_text(encoding="utf-8") for file in files)
    names = set(re.findall(r"(?:`|_target_: )(sgccca(?:\.\w+)+)", text))
    for module, listed in re.findall(r"from (sgccca\S*) import ([\w, ]+)", text):
        names |= {f"{module}.{name.split()[0]}" for name in listed.split(",")}
    assert "sgccca.simulate.simulate" in names
    for name in names - {NOTES}:  # that one is a logger
        pkgutil.resolve_name(name)
