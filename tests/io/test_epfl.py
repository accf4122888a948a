import re
import shutil

import numpy as np
import pytest

from sgccca import InputError
from sgccca.core.scenes import to_batch
from sgccca.io import epfl
from sgccca.io.ground_truth import read_ground_truth
from sgccca.ops.graphs import cross_camera_pairs, pair_distances, same_person

VATIC = """\
0 10 20 40 120 5 0 0 0 "PERSON"
1 50 20 90 130 5 1 0 1 "PERSON"
0 11 20 41 121 6 0 1 1 "A PERSON"
"""
MOT = "5,0,10,20,30,100,0,0,0,0\r\n6,0,11,20,30,101,0,0,1,0\r\n"


@pytest.fixture
def terrace(tmp_path):
    """A tiny set in Terrace's layout; yields its first camera's folder."""
    for index in range(4):
        folder = tmp_path / "EPFL-Terrace" / f"terrace1-c{index}"
        (folder / "gt").mkdir(parents=True)
        (folder / "Homography.txt").write_text("50.83 0 0\n0 50.83 0\n0 0 1\n")
        (folder / "gt" / "gt.txt").write_text(VATIC)
    return tmp_path / "EPFL-Terrace" / "terrace1-c0"


@pytest.mark.parametrize(
    ("reader", "frames", "boxes"),
    [(epfl.laboratory, 2824, 40358), (epfl.terrace, 4816, 92002), (epfl.basketball, 3001, 45956)],
)
def test_published_counts_and_metres(real_data, reader, frames, boxes):
    recording = reader(real_data)
    assert (len(recording.frames), len(recording)) == (frames, boxes)
    batch = to_batch(recording)
    pairs = cross_camera_pairs(batch)
    distance, same = (
        pair_distances(batch.ground, pairs),
        same_person(recording.identity[batch.row], pairs),
    )
    assert 0.1 < distance[same].median() < 1 < distance[~same].median() < 10


@pytest.mark.parametrize(
    "content",
    [
        VATIC.encode(),
        VATIC.replace(" ", "\t").encode("utf-16"),
        f"\n\n{VATIC}\n  \n".encode("utf-8-sig"),
        VATIC.replace("A ", "").replace(" ", ",").replace('"', "").encode(),
        VATIC.replace("PERSON", "7, or; 8").encode(),
        MOT.encode(),
        MOT.replace(",", "\t").encode(),
        re.sub(r"(\d+)", r'"\1"', MOT).encode(),
        MOT.replace(",", "; ").encode(),
    ],
)
def test_vatic_and_mot_give_the_same_boxes(tmp_path, content):
    (tmp_path / "gt.txt").write_bytes(content)
    boxes = read_ground_truth(tmp_path / "gt.txt")
    assert boxes.to_numpy().tolist() == [[5, 0, 10, 20, 30, 100], [6, 0, 11, 20, 30, 101]]


def test_positions_are_the_foot_point_in_metres(terrace):
    ground = to_batch(epfl.terrace(terrace.parent.parent)).ground
    np.testing.assert_allclose(ground[0], [25, 120])


def test_a_camera_that_saw_nobody(terrace):
    (terrace / "gt" / "gt.txt").write_text("")
    with pytest.warns(UserWarning, match=r"terrace1-c0/gt/gt\.txt has no visible box"):
        assert len(epfl.terrace(terrace.parent.parent)) == 6


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("gt/gt.txt", VATIC + "\n3 1 2 x 4 7 0 0 0\n", r'gt.txt:5: xmax is "x"'),
        ("gt/gt.txt", VATIC + "3 1 2\n", r"gt.txt:4: xmax is empty"),
        ("gt/gt.txt", VATIC + "3 9 2 5 4 7 0 0 0\n", r"gt.txt:4: .*the box has a negative width"),
        ("gt/gt.txt", VATIC + "3 1 2 5 4 7 2 0 0\n", r"gt.txt:4: lost is neither"),
        ("gt/gt.txt", MOT + '"1,200",0,1,2,3,4\n', r"gt.txt:3: frame is .1,200."),
        ("gt/gt.txt", MOT + "7,-2,1,2,3,4\n", r"gt.txt:3: the id is below -1"),
        ("gt/gt.txt", MOT + "7,0,1,nan,3,4\n", r'gt.txt:3: y is "nan"'),
        ("gt/gt.txt", MOT + "7.5,0,1,2,3,4\n", r"gt.txt:3: frame is .7.5.; write a whole"),
        ("gt/gt.txt", MOT + "6,0,1,2,3,4\n", r"gt.txt:3: this id already has a box"),
        ("Homography.txt", "1 2 3\n2 4 6\n0 0 1\n", r"Homography.txt:1: .* is singular"),
        ("Homography.txt", ".1 .2 .3\n.4 .5 .6\n.7 .8 .9\n", r"Homography.txt:1: .* is singular"),
        ("Homography.txt", "1 0 0\n0 one 0\n0 0 1\n", r'Homography.txt:2: "one" is not a number'),
        ("Homography.txt", "1 0 0\n0 1 0\n", r"Homography.txt: holds 6 numbers"),
    ],
)
def test_a_malformed_file_is_named_with_its_line(terrace, file, content, message):
    (terrace / file).write_text(content)
    with pytest.raises(InputError, match=message):
        epfl.terrace(terrace.parent.parent)


def test_a_missing_camera_folder(terrace):
    shutil.rmtree(terrace)
    with pytest.raises(InputError, match="terrace1-c0: this camera's folder is missing; restore"):
        epfl.terrace(terrace.parent.parent)
