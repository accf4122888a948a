import numpy as np
import pytest

from sgccca.errors import InputError
from sgccca.metrics.tracking import (
    TrackingCounts,
    count_boxes,
    count_labelled_boxes,
    count_points,
    split_after_absence,
)

trackeval = pytest.importorskip("trackeval", reason="pip install --no-deps trackeval==1.3.0")
DATASET = trackeval.datasets.MotChallenge2DBox


def oracle(*sequences):
    """TrackEval's values for sequences of (step, identity, step, track, similarity of rows)."""
    quiet = {"PRINT_CONFIG": False}
    metrics = trackeval.metrics
    found = {}
    for metric in (metrics.Identity(dict(quiet)), metrics.CLEAR(dict(quiet)), metrics.HOTA()):
        each = {k: metric.eval_sequence(as_data(*one)) for k, one in enumerate(sequences)}
        found |= metric.combine_sequences(each)
    values = {key.lower(): np.mean(found[key]) for key in ("IDF1", "HOTA", "DetA", "AssA", "MOTA")}
    return pytest.approx(values | {"id_switches": found["IDSW"]})


def as_data(true_step, identity, step, track, similarity):
    steps = np.union1d(true_step, step)
    data, rows = {"num_timesteps": len(steps)}, []
    for side, when, label in (("gt", true_step, identity), ("tracker", step, track)):
        labels = np.unique(label[label >= 0])
        rows.append([np.flatnonzero((when == now) & (label >= 0)) for now in steps])
        data[f"{side}_ids"] = [labels.searchsorted(label[own]) for own in rows[-1]]
        data |= {f"num_{side}_ids": len(labels), f"num_{side}_dets": int((label >= 0).sum())}
    return data | {"similarity_scores": [similarity(a, b) for a, b in zip(*rows, strict=True)]}


def crowd(seed, cameras):
    """Shuffled rows of people who stand close, with tracks that swap, break and drop out."""
    rng = np.random.default_rng(seed)
    frames, people = 25, rng.integers(1, 7)
    frame, camera, identity = np.indices((frames, cameras, people)).reshape(3, -1)
    names = [rng.permutation(people + 2) * 3]
    for _ in range(frames):
        names.append(rng.permutation(names[-1]) if rng.random() < 0.15 else names[-1])
    track = np.array(names)[frame + (rng.random((frames, cameras)) < 0.3)[frame, camera], identity]
    track[(rng.random(len(frame)) < 0.2) | (frame == 7)] = -1
    point = rng.normal(0, 0.7, (people, 2))[identity] + rng.normal(0, 0.2, (len(frame), 2))
    identity = np.where((rng.random(len(frame)) < 0.2) | (frame == 12), -1, identity * 5)
    found = point + rng.normal(0, 0.5, point.shape)
    order = rng.permutation(len(frame))
    return (column[order] for column in (10 * frame - 50, camera, identity, track, point, found))


def labelled(seed):
    frame, camera, identity, track, *_ = crowd(seed, 3)
    picture = frame + camera
    sequence = picture, identity, picture, track, lambda a, b: 1.0 * (a[:, None] == b)
    return count_labelled_boxes(frame, camera, identity, track), sequence


@pytest.mark.parametrize("seed", range(10))
def test_labelled_boxes_equal_trackeval(seed):
    counts, sequence = labelled(seed)
    assert counts.values == oracle(sequence)


def test_recordings_pool_as_in_trackeval():
    counts, sequences = zip(*map(labelled, range(3)), strict=True)
    assert sum(counts, TrackingCounts()).values == oracle(*sequences)


@pytest.mark.parametrize("seed", range(10))
def test_boxes_equal_trackeval(seed):
    frame, camera, identity, track, *points = crowd(seed, 2)
    true, box = (np.hstack([point * 10, np.full_like(point, 30) + point]) for point in points)
    rows = np.arange(len(frame))[5:][::-1]
    predicted = frame[rows], camera[rows], track[rows], box[rows]
    counts = count_boxes(
        *predicted, true_frame=frame, true_camera=camera, true_identity=identity, true_box=true
    )

    def iou(a, b):
        return DATASET._calculate_box_ious(true[a], box[rows][b], box_format="xywh")

    picture = frame + camera
    assert counts.values == oracle((picture, identity, picture[rows], track[rows], iou))


@pytest.mark.parametrize("seed", range(10))
def test_points_equal_trackeval(seed):
    frame, _, identity, track, true, point = crowd(seed, 1)
    gate = (1.0, 0.5, 3)[seed % 3]
    counts = count_points(
        frame, track, point, true_frame=frame, true_identity=identity, true_point=true, gate=gate
    )

    def closeness(a, b):
        return DATASET._calculate_euclidean_similarity(true[a], point[b], 2 * gate)

    assert counts.values == oracle((frame, identity, frame, track, closeness))


def test_a_switch_in_all_cameras_counts_once_and_a_disagreement_in_every_frame():
    frame, camera = np.indices((10, 4)).reshape(2, -1)
    person = np.zeros_like(frame)
    assert count_labelled_boxes(frame, camera, person, frame // 5).switches == 1
    assert count_labelled_boxes(frame, camera, person, 1 * (camera == 1)).switches == 20


def test_empty_sides():
    frame, nobody = np.arange(3), np.full(3, -1)
    missed = count_labelled_boxes(frame, frame, frame, nobody)
    assert missed.values == {
        "idf1": 0,
        "hota": 0,
        "mota": 0,
        "id_switches": 0,
        "deta": 0,
        "assa": 0,
    }
    assert set(count_labelled_boxes(frame, frame, nobody, frame).values.values()) == {None}
    assert count_labelled_boxes(*[frame[:0]] * 4).values["idf1"] is None
    truth = {"true_frame": frame, "true_identity": frame, "true_point": np.zeros((3, 2))}
    assert count_points(frame[:0], frame[:0], np.zeros((0, 2)), **truth).misses == 3
    lost = count_points(frame, frame, np.array([[0, 0], [np.nan, 0], [0, 1]]), **truth)
    assert (lost.matches, lost.misses, lost.false_positives) == (2, 1, 1)
    assert split_after_absence(nobody, frame).tolist() == [-1, -1, -1]


def test_a_track_twice_in_one_picture_is_refused():
    with pytest.raises(InputError, match="track 4 is twice in one view of frame 9"):
        count_labelled_boxes(np.full(2, 9), np.zeros(2), np.arange(2), np.full(2, 4))


def test_only_an_absence_of_over_two_seconds_makes_a_new_person():
    frame = np.array([160, 59, 109, 109, 160, 135])
    visit = split_after_absence(np.array([3, 3, 3, 8, 8, 8]), frame / 25)
    assert visit.tolist() == [1, 0, 0, 2, 2, 2]
