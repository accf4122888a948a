"""From videos to people: the steps of `sgccca run`, each kept on disk and done only once."""

import inspect
import shlex
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sgccca.calibrate.rig_file import calibrated
from sgccca.check import check_rig
from sgccca.detect.job import TABLE, DetectOptions, detect_rig, warn_of_cameras
from sgccca.detect.sources import named_rig, open_sources
from sgccca.errors import (
    InputError,
    Remarks,
    collected_remarks,
    note,
    require_between,
    subject_of,
    warn,
)
from sgccca.geometry.rig import Camera
from sgccca.io.box_files.label_folders import input_files
from sgccca.io.own_rig import Detections, RigConfig, read_rig_config, write_rig_config
from sgccca.io.own_rig.clock import refuse_without_rate
from sgccca.io.own_rig.config import RIG_FILE
from sgccca.pipeline.runner import Runner
from sgccca.pipeline.track_driver import Outputs, track_files
from sgccca.reid import Encoder, load_encoder
from sgccca.reid.features import FeatureJob, read_rig_to_embed
from sgccca.reid.onnx_model import device_for
from sgccca.report.rig_page import write_rig_report
from sgccca.report.text import unit_note
from sgccca.tracking.building import chosen_tracker
from sgccca.utils.files import locked
from sgccca.utils.journal import ABSENT, RECOVERED, Journal, step_key

Result = dict[str, Any]

_FEATURES = "features.npy"
_RIG_STEPS = ("detect", "embed", "calibrate", "check")  # recorded in the rig, and moved with it


@dataclass(frozen=True)
class RunOptions:
    """The options of `sgccca run`; docs/videos.md describes them."""

    detect: DetectOptions = field(default_factory=DetectOptions)
    keep_boxes: bool = False
    encoder: str | None = None
    encoder_normalisation: str | None = None
    max_offset: int = 50
    ignore_faults: bool = False
    method: str | None = None
    checkpoint: Path | None = None
    tracker: str | None = None


class StepError(InputError):
    """A step ran, and what it found makes the later ones pointless."""


class Workflow:
    """One output folder. A step is done again only if its settings or its input files changed.

    A rig whose calibration was recovered is never worked on again with other footage. The new rig
    is drafted in `rig.new/`, and takes its place once it has passed the check.

    Args:
        sources: As for `open_sources`.
        folder: Gets `rig/`, the tables and the page.
        options: Those that can be wrong are tried at once, and not after hours of detection.
        on_step: Called with each step's name and result, as soon as there is one.

    Attributes:
        steps: The results so far, by step. Each has `reused`, `warnings` and `notes`.
        remarks: Those of the whole run, with the stored ones of the steps that were reused.
    """

    def __init__(
        self,
        sources: Sequence[Path],
        folder: Path,
        options: RunOptions,
        on_step: Callable[[str, Result], None] = lambda name, result: None,
    ) -> None:
        require_between("--max-offset", options.max_offset, 0, 10_000)
        self._sources, self._options, self._on_step = sources, options, on_step
        self._journal, self.rig, self.page = Journal(folder), folder / "rig", folder / "report.html"
        self._tables = [folder / f"{name}.csv" for name in ("tracks", "trajectories", "people")]
        self._rig = self._final_rig = Journal(self.rig)  # the one in work, and the one to keep
        self._runner = Runner(options.method, options.checkpoint, "cpu")
        self._tracker = chosen_tracker(options.tracker)
        with collected_remarks() as self.remarks:
            spec, normalisation = options.encoder, options.encoder_normalisation
            self._encoder = (
                load_encoder(spec, None, normalisation) if spec and spec != "none" else None
            )
        if self._encoder and options.detect.device:
            device_for(self._encoder, options.detect.device)
        self.outputs = Outputs(*self._tables)
        self.steps: dict[str, Result] = {}

    def run(self) -> None:
        """Raises `StepError` at the first step that fails. Those before it stay done."""
        folder = self._journal.folder
        with locked(folder), locked(self.rig), collected_remarks(self.remarks) as self.remarks:
            try:
                self._run()
            except InputError:
                tracks = self.outputs.tracks
                if "detect" in self.steps and "track" not in self.steps and tracks.exists():
                    warn(f"{tracks} and the files beside it are those of an earlier run")
                raise

    @property
    def _rig_file(self) -> Path:
        return self._rig.folder / RIG_FILE

    @property
    def _table(self) -> Path:
        return self._rig.folder / TABLE

    def _run(self) -> None:
        self._migrate()
        rig = named_rig(self._sources)
        if rig and (self._options.keep_boxes or not (rig.videos or rig.images)):
            origin, own_features = self._copy(rig), rig.embeddings
        elif self._options.keep_boxes:
            raise InputError("--keep-boxes is for a rig, and videos have no boxes", "leave it out")
        else:
            origin, own_features = self._detect(), None
        self._choose_features(own_features)
        self._calibrate(origin)
        self._check()
        self._keep_rig()
        self._track()
        self._report()

    def _migrate(self) -> None:
        """Version 0.2 recorded all steps in the output folder, without remarks or an owner.

        They are done again, unless that would lose the user's edits of the rig.
        """
        old, rig = self._journal, self._rig
        if not old.key_of("detect"):
            return
        if old.key_of("calibrate"):
            rig.set_owner(self._rig_file, RECOVERED)
        if not (rig.is_replaceable(self._rig_file) and rig.is_replaceable(self._table)):
            rig.remember("table", rig.written(self._table))
        for step in ("embed", "calibrate", "detect"):
            if (key := old.key_of(step)) and (result := old.recall(step, key)):
                rig.remember(step, key, result | asdict(Remarks()))
        for step in ("track", "report", "detect"):
            old.remember(step, None)

    def _detect(self) -> str:
        options = self._options.detect
        sources = open_sources(self._sources, options.fps)
        if len(sources.cameras) == 1 and _lacks_calibration(sources.config):
            fix = "give two or more videos, or a rig with this camera's calibration"
            raise InputError("one camera alone cannot be calibrated from its people", fix)
        if not sources.config.fps:
            refuse_without_rate(sources.config)
        footage = [
            (
                camera.name,
                camera.path.resolve(),
                camera.digest(sources.numbers(camera, options.every)),
                *sources.timing(camera),
            )
            for camera in sources.cameras
        ]
        model = Path(options.detector.partition(":")[2]).expanduser()
        files = [*_files_without_footage(sources.config), *(sorted(model.glob("*")) or [model])]
        # These three say only how the work is done, so changing them repeats nothing.
        settings = replace(options, batch_size=1, device=None, cache=True)
        given = filter(None, [options.normalisation])
        key = self._origin((settings, footage, *given), files, sources.inputs)
        outputs, folder = [self._rig_file, self._table], self._rig.folder
        found = self._step("detect", key, outputs, lambda: detect_rig(sources, folder, options))
        warn_of_cameras(found, options.min_score)
        if not found["boxes"]:
            raise StepError("nobody was found in any camera", "see the warnings above")
        self._require_shared_frames(sources.config)
        return key

    def _require_shared_frames(self, detected: RigConfig) -> None:
        """An edited frame_offset can move a camera's boxes between those of the others."""
        every = self._options.detect.every
        before = {camera.name: camera.frame_offset for camera in detected.cameras}
        now = read_rig_config(self._rig_file).cameras
        moved = [camera.frame_offset - before.get(camera.name, 0) for camera in now]
        if len({shift % every for shift in moved}) > 1 and not detected.camera_fps:
            raise StepError(
                f"with --every {every}, these frame offsets leave cameras no frame in common",
                f"use multiples of {every}, or give this rig as the source, with another -o",
                self._rig_file,
            )

    def _copy(self, rig: RigConfig) -> str:
        def copy() -> Result:
            fps, outputs = self._options.detect.fps, [self._rig_file, self._table]
            with self._rig.writing(outputs):
                self._table.unlink(missing_ok=True)  # the copy of an earlier run
                before = self._rig.files()
                config = replace(rig, fps=fps, camera_fps={}) if fps else rig
                write_rig_config(config, self._rig.folder)
                self._rig.adopt(set(self._rig.files()).difference(before))
            return {"boxes_from": str(rig.file)}

        rig.require_boxes()
        settings = rig.file.resolve(), self._options.detect.fps
        key = self._origin(settings, _files_without_footage(rig), rig.inputs)
        self._step("detect", key, [self._rig_file], copy)
        return key

    def _origin(self, settings: object, files: list[Path], inputs: list[Path]) -> str:
        """The first step's key. Later steps change the rig in place, so it covers theirs too.

        If the rig has another origin, this chooses where to make the new one.
        """
        key = step_key((settings, self.rig.resolve(), self._options.max_offset), files)
        if self._has_boxes_of(key):
            return key
        self._journal.protect([*self._tables, self.page], inputs)
        if self._rig.owner_of(self._rig_file) == RECOVERED:
            self._rig.protect([self._rig_file, self._table], inputs, RECOVERED)
            self._rig = Journal(self.rig.with_suffix(".new"))
            if self._has_boxes_of(key):
                return key
            self._rig.set_owner(self._rig_file, None)  # what a draft recovered has failed
        self._rig.protect([self._rig_file, self._table], inputs)
        self._rig.remember("detect", None)
        return key

    def _has_boxes_of(self, origin: str) -> bool:
        """The user may edit the table, but another command may not have replaced it."""
        rig, table = self._rig, self._table
        is_there = self._rig_file.exists() and (table.exists() or rig.written(table) == ABSENT)
        is_same = rig.key_of("table") == rig.written(table)
        return rig.key_of("detect") == origin and is_there and is_same

    def _choose_features(self, of_source: Path | None) -> None:
        """The encoder's; or else the user's own; or else colour, if every camera has pictures."""
        rig, config = self._rig, read_rig_config(self._rig_file)
        made = rig.folder / _FEATURES
        is_ours = config.embeddings == made and rig.key_of("embed") and rig.is_replaceable(made)
        chosen = of_source if is_ours else config.embeddings or of_source
        if self._encoder:
            chosen = self._embed(config, self._encoder)
        elif self._options.encoder == "none":
            chosen = None
        elif not chosen and all(camera.name in config.footage for camera in config.cameras):
            try:
                chosen = self._embed(config, load_encoder("colour"))
            except InputError as error:  # nobody asked for them, and tracking can do without
                warn(f"people are tracked without their colours: {error}")
        if chosen != config.embeddings:
            self._rewrite(replace(config, embeddings=chosen))

    def _embed(self, config: RigConfig, encoder: Encoder) -> Path:
        rig, features = self._rig, self._rig.folder / _FEATURES

        def embed() -> Result:
            recording, options = read_rig_to_embed(rig.folder, "", features), self._options.detect
            job = FeatureJob(recording, encoder, device=options.device, cache=options.cache)
            with rig.writing([features]):
                job.write(features)
            return {"encoder": encoder.name, "boxes": len(recording)}

        boxes = [file for file in (config.table, *config.box_files.values()) if file]
        settings = encoder.digest(), rig.key_of("detect")
        key = step_key(settings, [*boxes, *filter(Path.is_file, config.footage_files)])
        self._step("embed", key, [features], embed)
        return features

    def _calibrate(self, origin: str) -> None:
        def calibrate() -> Result:
            new, result = calibrated(config, max_offset=self._options.max_offset, progress=True)
            if not all(map(_is_uncalibrated, new.cameras)):
                self._rig.set_owner(self._rig_file, RECOVERED)
                self._rewrite(new)
            if "error" in result:
                raise StepError(
                    f"{result['error']}\nThe boxes are kept in {self._rig.folder}",
                    "leave that camera out, or add its calibration to rig.yaml there and repeat "
                    "this command. With four known points on the ground, see: sgccca calibrate -h",
                )
            return result | {"output": str(self.rig / RIG_FILE)}

        if _lacks_calibration(config := read_rig_config(self._rig_file)):
            self._rig.remember("calibrate", None)
        elif self._rig.recall("calibrate", origin) is None:
            return
        found = self._step("calibrate", origin, [], calibrate)
        if all(camera["status"] == "recovered" for camera in found["cameras"].values()):
            note("the recovered cameras take people to be 1.7 m tall; all lengths rest on that")

    def _rewrite(self, config: RigConfig) -> None:
        with self._rig.writing([self._rig_file]):
            # Without its own file, since no output may replace its input.
            write_rig_config(replace(config, file=Path("rig")), self._rig.folder)

    def _check(self) -> None:
        def run_check() -> Result:
            findings = check_rig(self._rig_file)
            return findings.to_json() | {
                "fault_lines": list(map(str, findings.problems)),
                "advice_lines": list(map(str, findings.advice)),
            }

        config = read_rig_config(self._rig_file)
        found = self._step("check", self._rig_key(config), [], run_check)
        faults = found["fault_lines"]
        for line in found["advice_lines"] + (faults if self._options.ignore_faults else []):
            warn(line)
        if faults and not self._options.ignore_faults:
            raise StepError(
                "\n  ".join(["the check found a fault:", *faults]) + "\nTracks would be wrong",
                f"correct {shlex.quote(str(self._rig_file))} and repeat this command, or add "
                "--ignore-faults",
            )
        for name, camera in found["cameras"].items():
            if not (camera["confirmed"] or faults):
                note(f'the check could not confirm camera "{name}" from what the others see')

    def _keep_rig(self) -> None:
        if self._rig is not self._final_rig:
            self._final_rig.take_over(self._rig, RIG_FILE, RECOVERED)
            self._rig = self._final_rig
            self.steps["detect"]["output"] = str(self.rig)

    def _track(self) -> None:
        def track() -> Result:
            self._journal.protect(self._tables, config.inputs)
            with self._journal.writing(self._tables):
                found = track_files(Detections(config), self._runner, self.outputs, tracker=tracker)
            return asdict(found) | {"tracker": tracker.name}

        config, tracker = read_rig_config(self.rig), self._tracker
        files = [*self._runner.inputs, Path(inspect.getfile(type(tracker)))]
        key = self._rig_key(config, (self._options.method, tracker.name), files)
        unit = self._step("track", key, self._tables, track)["units_per_metre"]
        if unit and not config.units_per_metre:
            note(unit_note(unit))

    def _report(self) -> None:
        def report() -> Result:
            with self._journal.writing([self.page]):
                return write_rig_report(
                    self.rig, tracks, self.page, earlier=self.remarks, people=people
                )

        config, tracks = read_rig_config(self.rig), self.outputs.tracks
        people = self.steps["track"]["people"]
        said = sorted(self.remarks.warnings), sorted(map(subject_of, self.remarks.notes))
        key = self._rig_key(config, (said, people), [tracks])
        self._step("report", key, [self.page], report)

    def _rig_key(self, rig: RigConfig, settings: object = None, files: Sequence[Path] = ()) -> str:
        upstream = version("sgccca"), self._rig.key_of("detect")
        return step_key((settings, upstream), [*_files_without_footage(rig), *files])

    def _step(self, name: str, key: str, outputs: list[Path], work: Callable[[], Result]) -> Result:
        """Do the work, unless it was done with this key and its outputs are as it left them."""
        journal = self._rig if name in _RIG_STEPS else self._journal
        editable = name == "detect"
        intact = all(f.exists() and (editable or journal.is_replaceable(f)) for f in outputs)
        result = journal.recall(name, key) if intact else None
        if reused := result is not None:
            self._repeat(result["warnings"], result["notes"])
        else:
            journal.protect(outputs)
            journal.remember(name, "unfinished")  # a kill must not leave new files the old key
            with collected_remarks() as remarks:
                result = work()
            result |= asdict(remarks)
            if editable:
                journal.remember("table", journal.written(self._table))
            journal.remember(name, key, result)
        self.steps[name] = {"reused": reused, **result}
        self._on_step(name, self.steps[name])
        return result

    def _repeat(self, warnings: list[str], notes: list[str]) -> None:
        for message in warnings:
            if message not in self.remarks.warnings:
                warn(message)
        for message in notes:
            note(message)


def _is_uncalibrated(camera: Camera) -> bool:
    return camera.homography is None and camera.projection is None


def _lacks_calibration(rig: RigConfig) -> bool:
    return any(map(_is_uncalibrated, rig.cameras))


def _files_without_footage(rig: RigConfig) -> list[Path]:
    """A folder of YOLO labels stands for the files that are read from it."""
    footage = set(rig.footage_files)
    label_folders = set(filter(Path.is_dir, rig.box_files.values()))
    files: list[Path] = []
    for path in rig.inputs:
        if path in label_folders:
            files += input_files(path)
        elif path not in footage:
            files.append(path)
    return files
