import csv

import numpy as np
import pandas as pd
import pytest

from sgccca.errors import InputError, InputWarning
from sgccca.io.tables import read_chunks, read_table, reader, table_writer, write_table

COLUMNS = ["frame", "camera_a", "x"]
CLEAN = "frame,camera_a,x\n0,01,1.5\n1,no,-2\n2,1,1200.25\n"


def saved(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN, "utf-8-sig"),
        (CLEAN, "utf-16-le"),
        (CLEAN.replace(",", "\t").replace("\n", "\r\n"), "utf-16"),
        (CLEAN.replace("\n", "\r").strip(), "utf-8"),
        (CLEAN.replace(",", ";").replace(".", ","), "utf-8"),
        (CLEAN.replace(",", "   "), "utf-8"),
        (CLEAN.replace(",", " , "), "utf-8"),
        (CLEAN.replace("\n", ",\n"), "utf-8"),
        (CLEAN.replace("1200.25", '"1,200.25"'), "utf-8"),
        ("Café, frame by frame\n\n" + CLEAN.replace("\n1,", "\n\n,,\n# note\n1,"), "cp1252"),
        ("sep=;\n FRAME ;Camera A;x (px)\n0.0;01;1,5\n1;no;−2\n2;1;1200,25\n", "utf-8"),
        ("frame;camera_a;x\n0;01;1,5\n1;no;-2\n2;1;1.200,25\n", "utf-8"),
        (CLEAN.replace("\n2,", "\nframe,camera_a,x\n2,"), "utf-8"),
    ],
)
def test_every_way_of_saving_gives_the_same_values(tmp_path, text, encoding):
    table = read_table(saved(tmp_path, text, encoding), COLUMNS)
    assert table.integers("frame").tolist() == [0, 1, 2]
    assert table.text("camera_a").tolist() == ["01", "no", "1"]
    assert table.numbers("x").tolist() == [1.5, -2, 1200.25]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ('Title\nframe,camera_a,x\n\n0,"two\nlines",1\n1,a,oops\n', 6, '"oops", not a finite'),
        ("frame,camera_a,x\n0,a,1\n\n0,a,nan\n", 4, "not a finite"),
        ("frame,camera_a,x\n0,a\n", 2, "x is empty"),
        ("frame,camera_a,x\n0,a,1,5\n", 2, "4 cells"),
        ("frame;camera_a;x\n0;a;12\n0;a;1.234\n", 3, "decimals or thousands"),
        ('frame,camera_a,x\n0,a,"1,234"\n', 2, "decimals or thousands"),
        ('frame,camera_a,x\n0,"a,1\n1,b,2\n', 2, "quotation mark"),
        ("frame,camera_a,y\n0,a,1\n", None, "no column x"),
        ("frame,camera_a,x,X\n0,a,1,2\n", None, "2 columns called x"),
        ("", None, "is empty"),
        ("PAR1 and no more", None, "damaged Parquet"),
    ],
)
def test_faults_name_their_line_and_cause(tmp_path, text, line, cause):
    with pytest.raises(InputError, match=cause) as caught:
        read_table(saved(tmp_path, text), COLUMNS).numbers("x")
    assert caught.value.line == line


@pytest.mark.parametrize("characters", [1, 7, 50, 1000])
def test_chunks_agree_with_the_csv_module(tmp_path, monkeypatch, characters):
    monkeypatch.setattr(reader, "_CHUNK_CHARACTERS", characters)
    rng = np.random.default_rng(0)
    rows = [[str(k), "a" + "".join(rng.choice(list('b,"\n'), 3)), "1"] for k in range(40)]
    with (path := tmp_path / "table.csv").open("w", newline="") as file:
        csv.writer(file).writerows([COLUMNS, *rows])
    chunks = list(read_chunks(path, COLUMNS))
    assert [list(row.values()) for c in chunks for row in c.cells.to_pylist()] == rows
    heights = [1 + row[1].count("\n") for row in rows]
    assert np.concatenate([c.lines for c in chunks]).tolist() == list(np.cumsum([2, *heights[:-1]]))


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_what_is_written_reads_back(tmp_path, name):
    names = ["=1+1", "@x", "-1", 'a,"b"', "01", "-x"]
    rows = {"frame": np.arange(6), "camera_a": names, "x": np.array([0.1, np.nan, -3, 4, 5, 1e-9])}
    with table_writer(tmp_path / name) as write:
        write(rows)
        write(pd.DataFrame(rows).astype({"camera_a": object}))
    table = read_table(tmp_path / name, COLUMNS)
    assert table.text("camera_a").tolist() == names * 2
    np.testing.assert_array_equal(table.numbers("x", empty=np.nan), np.tile(rows["x"], 2))


def test_a_short_row_that_begins_with_a_hash_is_no_comment(tmp_path):
    text = "camera,frame,x,y,note\n#1,0,2,3\n# a remark, 2\n#2,0,4,5,seen\n"
    assert read_table(saved(tmp_path, text), ["camera"]).text("camera").tolist() == ["#1", "#2"]


def test_a_spreadsheet_finds_no_formula(tmp_path):
    write_table(tmp_path / "out.csv", {"=name": ["=1+1", "-2.5", "+A1", "007"]})
    assert (tmp_path / "out.csv").read_text().split() == ["'=name", "'=1+1", "-2.5", "'+A1", "007"]


def test_an_input_is_never_overwritten(tmp_path):
    source = saved(tmp_path, CLEAN)
    (tmp_path / "link.csv").symlink_to(source)
    with pytest.raises(InputError, match="is an input"):
        write_table(tmp_path / "link.csv", {"a": [1]}, [source])
    assert source.read_text() == CLEAN


def test_a_picture_in_an_input_folder_is_not_overwritten(tmp_path):
    for name in ("0.png", "people.csv"):
        (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match="is an input"):
        write_table(tmp_path / "0.png", {"a": [1]}, inputs=[tmp_path])
    write_table(tmp_path / "people.csv", {"a": [1]}, inputs=[tmp_path])
    assert [(tmp_path / name).read_text() for name in ("0.png", "people.csv")] == ["old", "a\n1\n"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("frame,camera,x,y\n0,a,1,2\nframe,camera,x,y,score\n1,a,3,4,1\n", r"csv:2: .*\(1 in all"),
        ("0,a,1,2\n1,a,3,4\nframe,camera,x,y\n", r"csv:1: .* line 3 .*\(2 in all"),
    ],
    ids=["joined", "sorted"],
)
def test_rows_above_the_header_are_not_lost_in_silence(tmp_path, text, message):
    with pytest.warns(InputWarning, match=message):
        read_table(saved(tmp_path, text), ["frame", "camera", "x", "y"], ["score"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("title", ["# 1,2,3,4", "size,1920,1080", "Taken on 30 6 2025"])
def test_a_title_with_numbers_is_no_row(tmp_path, title):
    assert len(read_table(saved(tmp_path, f"{title}\n{CLEAN}"), COLUMNS)) == 3
