import shutil
import subprocess

import pytest


def assert_compiles(table, folder, fits=True):
    """With nothing but booktabs, and within the width of a two-column paper's page."""
    if not shutil.which("pdflatex"):
        pytest.skip("there is no pdflatex on PATH")
    start = r"\documentclass{article}\usepackage{booktabs}\textwidth=6.9in\begin{document}\noindent"
    (folder / "paper.tex").write_text(f"{start}\n{table}\\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
    assert not (fits and r"Overfull \hbox" in done.stdout), done.stdout
