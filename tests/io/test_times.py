"""A simulated rig's times, as tools, spreadsheets and faulty clocks write them."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
import yaml

from sgccca import InputError, InputWarning, read_rig
from sgccca.check import check
from sgccca.io.own_rig import Detections, read_rig_config
from sgccca.io.own_rig.writer import write_rig
from sgccca.simulate import simulate

pytestmark = pytest.mark.filterwarnings("error::sgccca.errors.InputWarning")
SCENE = simulate(0, 60, cameras=3, fps=5.0)
LATE = datetime(2025, 6, 30, 23, 59, 55)


class Rig:
    """The scene at 5 frames a second, with the rows in the order of their recording."""

    def __init__(self, folder):
        write_rig(SCENE, folder)
        self.folder, self.settings = folder, yaml.safe_load((folder / "rig.yaml").read_text())
        rows = pd.read_csv(folder / "detections.csv").drop(columns="id")
        self.rows = rows.sort_values("frame", kind="stable", ignore_index=True)
        self.frame = self.rows.pop("frame")
        self.seconds, self.odd = self.frame / 5, self.rows["camera"] == "c1"
        del self.settings["fps"]

    def write(self, rows, c1=None, **settings):
        cameras = self.settings["cameras"]
        settings["cameras"] = cameras | {"c1": cameras["c1"] | (c1 or {})}
        (self.folder / "rig.yaml").write_text(yaml.safe_dump(self.settings | settings))
        rows.to_csv(self.folder / "detections.csv", index=False)
        return self.folder

    def assert_right(self, folder, order=slice(None)):
        table = read_rig(folder).table
        assert table["frame"].tolist() == self.frame[order].tolist()
        np.testing.assert_allclose(
            table["time"] - table["time"].min(), self.seconds[order], atol=2e-3
        )


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


def written(seconds, form, start=LATE):
    return [(start + timedelta(seconds=s)).strftime(form) for s in seconds]


def wall(folder):
    clock = Detections(read_rig_config(folder)).clock.wall
    return clock and clock.iso([read_rig(folder).table["time"].min()])[0]


@pytest.mark.parametrize(
    ("form", "zone"),
    [
        ("%Y-%m-%d %H:%M:%S.%f", ""),
        ("%Y-%m-%dT%H:%M:%S.%f+02:00", "+02:00"),
        ("%d.%m.%Y %H:%M:%S,%f", ""),
        ("%d/%m/%y %H:%M:%S.%f", ""),
        ("%m/%d/%Y %I:%M:%S.%f\u202f%p", ""),
        ("%Y/%m/%d %H:%M:%S.%f", ""),
        ("%d-%b-%y %H:%M:%S.%f", ""),
        ("%Y%m%d_%H%M%S.%f", ""),
        ("%Y%m%d%H%M%S.%f", ""),
        ("%A, %B %d, %Y %I:%M:%S.%f %p", ""),
        ("%d.%m.%Y %H.%M.%S,%f", ""),
        ("%Y年%m月%d日 %H:%M:%S.%f", ""),
        ("%H:%M:%S.%f", None),
        ("%I:%M:%S.%f %p", None),
        ("%M:%S.%f", None),
    ],
)
def test_dates_and_times_of_day_pass_midnight_in_any_order(rig, form, zone):
    rows = rig.rows.assign(time=written(rig.seconds, form))
    for order in (rows.index, rows.sort_values("time").index, rows.sort_values("x").index):
        rig.assert_right(rig.write(rows.loc[order]), order)
    assert wall(rig.folder) == (None if zone is None else f"2025-06-30T23:59:55.000{zone}")


@pytest.mark.parametrize(
    ("number", "date"),
    [
        (lambda s: 1751327995 + s, "2025-06-30T23:59:55.000+00:00"),
        (lambda s: (1751327995e3 + s * 1e3).round(), "2025-06-30T23:59:55.000+00:00"),
        (lambda s: (45838 + (86395 + s) / 86400).round(10), "2025-06-30T23:59:55.000"),
        (lambda s: (36000 + s) / 86400, None),
        (lambda s: (86395 + s).round(1) % 86400, None),
    ],
)
def test_times_as_numbers(rig, number, date):
    rig.assert_right(rig.write(rig.rows.assign(time=number(rig.seconds))))
    assert wall(rig.folder) == date


@pytest.mark.parametrize(
    ("heading", "scale"), [("timestamp", 1), ("Time Stamp (ms)", 1e3), ("time_us", 1e6), ("ts", 1)]
)
def test_time_under_other_headings(rig, heading, scale):
    rig.assert_right(rig.write(rig.rows.assign(**{heading: rig.seconds * scale})))
    rig.assert_right(rig.write(rig.rows.assign(**{heading: 0}, time=rig.seconds)))


def test_a_date_in_a_column_of_its_own_and_one_that_could_be_either(rig):
    date, time = (written(rig.seconds, form) for form in ("%d/%m/%Y", "%H:%M:%S.%f"))
    rig.assert_right(rig.write(rig.rows.assign(date=date, time=time)))
    assert wall(rig.folder) == "2025-06-30T23:59:55.000"
    either = written(rig.seconds, "%d/%m/%Y %H:%M:%S.%f", datetime(2025, 2, 1, 9))
    with pytest.warns(InputWarning, match="with the day or with the month"):
        rig.assert_right(rig.write(rig.rows.assign(time=either)))


def test_a_long_pause_within_one_day_is_no_midnight(rig):
    rig.seconds += 13 * 3600 * (rig.frame >= 30)
    rig.rows["x"] += 200 * (rig.frame >= 30)  # or people would walk on, and the clock be at fault
    times = written(rig.seconds, "%H:%M:%S.%f", datetime(2025, 6, 1, 8))
    rig.assert_right(rig.write(rig.rows.assign(time=times)))


def test_times_outrank_a_stated_rate_and_keep_their_pause(rig):
    rig.seconds += 3600 * (rig.frame >= 30)
    rig.write(rig.rows.assign(frame=rig.frame, time=rig.seconds), fps=10)
    with pytest.warns(InputWarning, match="times give 5 frames a second.*stated fps of 10"):
        rig.assert_right(rig.folder)


@pytest.mark.parametrize(("step", "form"), [(3600, "%F %T.%f"), (3600, "%T.%f"), (3, "%F %T.%f")])
@pytest.mark.parametrize("alone", [False, True])
def test_a_clock_that_is_set_back_is_named(rig, step, form, alone):
    seconds = rig.seconds - step * ((rig.frame >= 30) & (rig.odd | (not alone)))
    rig.write(rig.rows.assign(time=written(seconds, form, datetime(2025, 6, 2, 12))))
    with pytest.raises(InputError, match=r'csv:\d+: the clock of camera "c\d" is set back by'):
        read_rig(rig.folder)


@pytest.mark.parametrize(
    ("start", "step"), [("2025-10-26T02:59:54", -3600), ("2025-03-30T01:59:54", 3600)]
)
def test_summer_time_is_named(rig, start, step):
    seconds = rig.seconds + step * (rig.frame >= 30)
    rig.write(rig.rows.assign(time=written(seconds, "%F %T.%f", datetime.fromisoformat(start))))
    with pytest.raises(InputError, match="by 1 hour, as when summer time"):
        read_rig(rig.folder)


@pytest.mark.parametrize(
    ("step", "start", "form", "alone", "framed"),
    [
        (45, "2025-06-02T12:00", "%F %T.%f", False, False),
        (45, "2025-06-02T12:00", "%F %T.%f", True, True),
        (3600, "2025-03-30T01:59:51", "%F %T.%f", False, True),
        (3600, "2025-03-30T01:59:51", "%T.%f", False, True),
        (1.75e9, "1970-01-01T00:01", "%F %T.%f", False, True),
        (-3600, "2025-10-26T02:59:51", "%F %T.%f", False, False),
    ],
)
def test_a_leap_that_people_cross_in_mid_stride_is_no_pause(rig, step, start, form, alone, framed):
    seconds = rig.seconds + step * ((rig.frame >= 45) & (rig.odd | (not alone)))
    rows = rig.rows.assign(time=written(seconds, form, datetime.fromisoformat(start)))
    rows = rows.assign(frame=rig.frame) if framed else rows
    with pytest.raises(InputError, match=r'csv:\d+: the clock of camera "c\d" (jumps|is set back)'):
        read_rig(rig.write(rows.sort_values("time", kind="stable")))


@pytest.mark.parametrize("first", range(10, 40, 6))
def test_a_real_pause_is_believed(rig, first):
    kept = ~rig.frame.between(first, first + 11)
    table = read_rig(rig.write(rig.rows.assign(time=written(rig.seconds, "%F %T.%f"))[kept])).table
    np.testing.assert_allclose(table["time"] - table["time"].min(), rig.seconds[kept], atol=2e-3)


def test_two_days_without_dates_are_not_laid_over_each_other(rig):
    seconds = (rig.frame % 30) * 600.0 + (rig.frame >= 30)
    rig.write(rig.rows.assign(time=written(seconds, "%T", datetime(2025, 6, 2, 9))))
    with pytest.raises(InputError, match="as on the next day, and its times have no date"):
        read_rig(rig.folder)


def test_rows_in_another_order_are_no_faulty_clock(rig):
    rows = rig.rows.assign(time=rig.seconds)
    person = SCENE.identity.numpy()[np.argsort(SCENE.table["frame"], kind="stable")]
    for key in (rig.frame < 30, person, person % 2):
        order = np.argsort(np.asarray(key), kind="stable")
        rig.assert_right(rig.write(rows.loc[order]), order)


@pytest.mark.parametrize("ahead", [7200, -19800, 437, 40, -25])
def test_a_camera_in_another_zone_is_named_and_mended(rig, ahead):
    rows = rig.rows.assign(time=written(rig.seconds + ahead * rig.odd, "%F %T.%f"))
    with pytest.raises(InputError, match=f'camera "c1" is .* time_offset: {ahead} in'):
        read_rig(rig.write(rows))
    rig.assert_right(rig.write(rows, {"time_offset": ahead}))
    rig.assert_right(rig.write(rows.assign(frame=rig.frame)))  # equal frames tell the offset


def test_a_zone_is_found_where_long_recordings_overlap(rig):
    seconds = np.arange(0, 8 * 3600, 20.0)
    boxes = pd.DataFrame({"time": seconds, "x": 1, "y": 1, "w": 9, "h": 20})
    late = boxes.assign(camera="c1", time=seconds + 7200)
    with pytest.raises(InputError, match='"c1" is 2 hours ahead of that of "c0"'):
        read_rig(rig.write(pd.concat([boxes.assign(camera="c0"), late])))


def test_frames_that_their_times_contradict(rig):
    lossy = rig.frame.where(~rig.odd | (rig.frame < 20), rig.frame - 10)
    kept = ~(rig.odd & rig.frame.between(20, 29))
    rig.assert_right(rig.write(rig.rows.assign(frame=lossy, time=rig.seconds)[kept]), kept)
    rig.assert_right(rig.write(rig.rows.assign(frame=rig.frame % 20, time=rig.seconds)))

    early = rig.rows.assign(frame=rig.frame + 10 * rig.odd, time=rig.seconds)
    with pytest.raises(InputError, match='camera "c1" differ from the others\' by 2 seconds'):
        read_rig(rig.write(early))
    rig.assert_right(rig.write(early, time_tolerance=0.1))


@pytest.mark.parametrize(
    "form",
    [
        "{ms}",
        "cam_{date:%Y%m%d_%H%M%S}_{milli:03}",
        "{unix:.3f}",
        "{second}_{milli:03}000000",
        "frame_{frame:04}_{ms}",
        "{date:%d.%m.%Y_%H-%M-%S}-{milli:03}",
    ],
)
def test_labels_of_pictures_that_are_named_by_their_times(rig, form):
    for (camera, frame), boxes in rig.rows.groupby(["camera", rig.frame]):
        ms = 1751327995000 + 200 * frame + 13 * int(camera[1])
        date = LATE + timedelta(milliseconds=ms - 1751327995000)
        name = form.format(
            ms=ms, unix=ms / 1e3, date=date, milli=ms % 1000, second=ms // 1000, frame=frame
        )
        size = np.tile(rig.settings["cameras"][camera]["size"], 2)
        centred = boxes.assign(x=boxes.x + boxes.w / 2, y=boxes.y + boxes.h / 2)[[*"xywh"]] / size
        (rig.folder / camera).mkdir(exist_ok=True)
        np.savetxt(rig.folder / camera / f"{name}.txt", centred, "0 %f %f %f %f")
        rig.settings["cameras"][camera]["detections"] = camera
    del rig.settings["detections"]
    table = read_rig(rig.write(rig.rows[:0], fps=5)).table
    assert sorted(table["frame"]) == rig.frame.tolist()
    assert np.ptp(table["time"]) == pytest.approx(11.826, abs=1e-3)


def test_stamps_in_place_of_frames_are_named(rig):
    with pytest.raises(InputError, match="are time stamps in milliseconds"):
        read_rig(rig.write(rig.rows.assign(frame=1751327995000 + 200 * rig.frame)))


def test_milliseconds_since_the_start_in_place_of_frames_are_named(rig):
    for camera, rows in rig.rows.groupby("camera"):
        stamps = 200 * rig.frame + 13 * int(camera[1])
        rows.assign(frame=stamps).to_csv(rig.folder / f"{camera}.csv", index=False)
        rig.settings["cameras"][camera]["detections"] = f"{camera}.csv"
    del rig.settings["detections"]
    with pytest.raises(InputError, match="are time stamps in milliseconds"):
        read_rig(rig.write(rig.rows[:0], fps=5))


@pytest.mark.parametrize("by", ["frame", "time"])
def test_frames_that_a_detector_skipped_are_no_fault(rig, by):
    scene = simulate(1, 450, cameras=4, fps=30.0)
    frame, camera = scene.table["frame"], scene.table["camera"]
    write_rig(scene.take(frame % np.array([3, 5, 15, 10])[camera] == 0), rig.folder / "skipped")
    if by == "time":
        rows = pd.read_csv(table := rig.folder / "skipped" / "detections.csv")
        rows.assign(time=rows.pop("frame") / 30).to_csv(table, index=False)
    assert check(read_rig(rig.folder / "skipped"), timed=by == "time").problems == []
