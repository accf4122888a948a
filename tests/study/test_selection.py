"""`--split val` and `--select`: the test figures must play no part in a choice."""

import json

import pytest

from tests.report.made import made_run

# steps: (validation on S1, validation on S2, test on both)
VALUES = {1: (0.8, 0.5, 0.61), 2: (0.6, 0.7, 0.62), 3: (0.5, 0.4, 0.99)}


@pytest.fixture
def table(sgccca, tmp_path):
    for steps, (*validation, test) in VALUES.items():
        for setup, value in zip(("A", "B"), validation, strict=True):
            for seed in (0, 1):
                val = {"ari": value + 0.3 * (-1) ** seed * (steps == 3), "fpr95": value}
                folder, settings = tmp_path / f"sgc/{steps}{setup}{seed}", {"method.steps": steps}
                made_run(folder, test, seed, settings, {"val": val}, setup=setup)
    made_run(tmp_path / "base", 0.3, extra={"val": {"ari": 0.1}}, setup="A", method="distance")

    def read(*words):
        status, output, errors = sgccca("table", tmp_path, "--json", *words)
        assert status == 0, errors
        return {
            (row["setup"], row["method"], row["settings"].get("method.steps")): pytest.approx(
                row["metrics"]["ari"]["mean"]
            )
            for row in json.loads(output)["rows"]
        }

    return read


def test_validation_figures(table):
    found = table("--split", "val")
    assert (found["A", "sgc", "1"], found["mean", "sgc", "3"]) == (0.8, 0.45)


def test_each_setup_chooses_by_its_own_validation_mean(table):
    assert table("--select", "ari") == {
        ("A", "distance", None): 0.3,
        ("A", "sgc", "1"): 0.61,
        ("B", "sgc", "2"): 0.62,
        ("mean", "sgc", None): 0.615,
    }
    assert table("--select", "fpr95")["A", "sgc", "3"] == 0.99  # lower is better
    assert table("--select", "ari", "--per", "method.steps") == table()


def test_other_conditions_do_not_compete(table, tmp_path):
    made_run(tmp_path / "self", 0.2, 0, {"method.steps": 9}, setup="A", calibration="self")
    assert table("--select", "ari")["A", "sgc", "9"] == 0.2


@pytest.mark.usefixtures("table")
def test_compare_and_plot_choose_and_show_the_same(sgccca, tmp_path):
    said = sgccca("compare", tmp_path / "base", tmp_path / "sgc", "--select", "ari", "--json")[1]
    assert json.loads(said)["second"]["ari"] == pytest.approx(0.61)
    words = ["-o", tmp_path / "out", "--split", "val", "--metrics", "ari", "--json"]
    captions = json.loads(sgccca("plot", tmp_path / "sgc", *words)[1])["figures"]
    assert "Validation split" in captions["sweep-method.steps"]


@pytest.mark.usefixtures("table")
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--select arri", 'did you mean "ari"'),
        ("--select idf1", 'no run of sgc on A has "idf1" on validation'),
        ("--select ari --per method.step", 'did you mean "method.steps"'),
        ("--stress", "no run has a stress test"),
        ("--format latex --name sgcc=Ours", 'did you mean "sgc"'),
    ],
)
def test_bad_input_is_named(sgccca, tmp_path, words, message):
    status, _, errors = sgccca("table", tmp_path, *words.split())
    assert (status, message in errors) == (2, True), errors
