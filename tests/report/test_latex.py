"""`table --format latex`."""

import re

from tests.report.latex import assert_compiles
from tests.report.made import made_run

AWKWARD = r"[a]_b & 50% #1 $x^2$ {~} \end <i>|*--"


def rows_of(table):
    plain = re.sub(r"\{\\scriptsize.*?\}", "", table).replace("$^{*}$", "*")
    lines = [line.removesuffix(r" \\").split(" & ") for line in plain.splitlines()]
    return {name: cells for name, *cells in lines if cells}


def test_setups_are_columns_and_only_a_significant_lead_has_a_star(sgccca, tmp_path):
    values = {"sgc": (0.80, 0.70, 0.60), "mine": (0.90, 0.701, 0.5)}
    for method, on_setups in values.items():
        for setup, value in zip(("S1", "S2", "S3"), on_setups, strict=True):
            for seed in range(3):
                about = {"method": method, "setup": setup, "test": {"fpr95": value, "idf1": value}}
                made_run(tmp_path / f"{method}{setup}{seed}", value + seed / 100, seed, **about)
    words = ["table", tmp_path, "--format", "latex", "--name", "mine=Ours"]
    rows = rows_of(sgccca(*words, "--metrics", "ari")[1])
    assert rows[""] == [rf"\multicolumn{{1}}{{c}}{{{s}}}" for s in ("S1", "S2", "S3", "Mean")]
    assert rows["Ours"] == [r"\textbf{91.0}*", r"\textbf{71.1}", "51.0", r"\textbf{71.0}"]
    assert rows["SGC-CCA"] == ["81.0", "71.0", r"\textbf{61.0}*", r"\textbf{71.0}"]
    assert not any("textbf" in cell for cell in rows.get("SGC-CCA (quoted)", []))
    untested = sgccca(*words, "--metrics", "fpr95")[1]
    assert rows_of(untested)["SGC-CCA"][0] == r"\textbf{80.0}"
    assert "% Not tested for FPR-95" in untested
    assert_compiles(sgccca(*words)[1], tmp_path)


def test_a_row_that_saw_the_test_data_beats_no_row_that_did_not(sgccca, tmp_path):
    for method, value, protocol in [
        ("a", 0.5, "held_out"),
        ("b", 0.6, "held_out"),
        ("c", 0.9, "paper"),
    ]:
        made_run(tmp_path / method, value, method=method, protocol=protocol)
    table = sgccca("table", tmp_path, "--format", "latex", "--metrics", "ari")[1]
    assert [rows_of(table)[method][1] for method in "abc"] == ["50.0", r"\textbf{60.0}", "90.0"]
    assert "a trained method has one seed" in table


def test_the_stress_test_is_raw_then_transformed(sgccca, tmp_path):
    for method, raw, after, verdict in [("a", 0.567, 0.953, "better"), ("b", 0.6, 0.61, "unclear")]:
        stress = {"raw": {"ap": raw}, "transformed": {"ap": after}}
        stress["change"] = {"ap": {"verdict": verdict}}
        made_run(tmp_path / method, raw, extra={"stress": stress}, method=method)
    table = sgccca("table", tmp_path, "--stress", "--format", "latex")[1]
    assert rows_of(table)["a"] == [r"56.7$\rightarrow$\textbf{95.3}$^{\dagger}$"]
    assert rows_of(table)["b"] == [r"\textbf{60.0}$\rightarrow$61.0"]
    assert "| 56.7 → 95.3 " in sgccca("table", tmp_path, "--stress")[1]
    assert "0.567," in sgccca("table", tmp_path, "--stress", "--format", "csv")[1]
    assert_compiles(table, tmp_path)


def test_users_text_stays_text(sgccca, tmp_path):
    warnings = {"warnings": ["one\n\\stop"]}
    made_run(tmp_path / "a", 0.5, 0, {}, warnings, method=AWKWARD, setup=AWKWARD, features="x\n\\x")
    for steps in (1, 2):
        made_run(tmp_path / str(steps), 0.5, 0, {"method.steps": steps})
    table = sgccca("table", tmp_path, "--format", "latex", "--name", "sgc method.steps=1=K=1 & co")[
        1
    ]
    assert r"{[}a]\_b \& 50\% \#1 \$x\textasciicircum{}2\$" in table
    assert {r"K=1 \& co", "SGC-CCA steps=2"} <= set(rows_of(table))
    assert_compiles(table, tmp_path, fits=False)
