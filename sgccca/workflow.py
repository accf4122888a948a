"""From videos to people: the steps of `sgccca run`, each kept on disk and done only once."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sgccca.calibrate.rig_file import calibrate_rig_file
from sgccca.check import check_rig
from sgccca.detect.job import TABLE, DetectOptions, detect_rig, warn_of_cameras
from sgccca.detect.sources import named_rig, open_sources
from sgccca.errors import InputError, require_between, warn
from sgccca.io.box_files import yolo
from sgccca.io.own_rig import Detections, RigConfig, read_rig_config, write_rig_config
from sgccca.io.own_rig.config import RIG_FILE
from sgccca.pipeline.runner import Runner
from sgccca.pipeline.track_driver import Outputs, track_files
from sgccca.reid import load_encoder
from sgccca.reid.features import FeatureJob, read_rig_to_embed
from sgccca.report.rig_page import write_rig_report
from sgccca.utils.files import read_bytes, write_bytes
from sgccca.utils.journal import Journal, step_key

Result = dict[str, Any]

_FEATURES = "features.npy"


@dataclass(frozen=True)
class RunOptions:
    """The options of `sgccca run`; docs/videos.md describes them."""

    detect: DetectOptions = field(default_factory=DetectOptions)
    keep_boxes: bool = False
    encoder: str | None = None
    max_offset: int = 50
    ignore_faults: bool = False
    method: str | None = None
    checkpoint: Path | None = None


class StepError(InputError):
    """A step ran, and what it found makes the later ones pointless."""


class Workflow:
    """One output folder. A step is done again only if its settings or its input files changed.

    Args:
        sources: As for `open_sources`.
        folder: Gets `rig/`, the tables and the page.
        options: Those that can be wrong are tried at once, and not after hours of detection.
        on_step: Called with each step's name and result, as soon as there is one.

    Attributes:
        steps: The results so far, by step. Each has `reused`.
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
        self._rig_journal, self._rig_file = Journal(self.rig), self.rig / RIG_FILE
        self._runner = Runner(options.method, options.checkpoint, "cpu")
        self._encoder = load_encoder(options.encoder) if options.encoder else None
        self.outputs = Outputs(*self._tables)
        self.steps: dict[str, Result] = {}

    def run(self) -> None:
        """Raises `StepError` at the first step that fails. Those before it stay done."""
        try:
            self._run()
        except InputError:
            if "detect" in self.steps and "track" not in self.steps and self._tables[0].exists():
                warn(f"{self._tables[0]} and the files beside it are those of an earlier run")
            raise

    def _run(self) -> None:
        rig = named_rig(self._sources)
        if rig and (self._options.keep_boxes or not (rig.videos or rig.images)):
            origin, own_features = self._copy(rig), rig.embeddings
        elif self._options.keep_boxes:
            raise InputError("--keep-boxes is for a rig, and videos have no boxes", "leave it out")
        else:
            origin, own_features = self._detect(), None
        self._embed(own_features)
        self._calibrate(origin)
        self._check()
        self._track()
        self._report()

    def _detect(self) -> str:
        options = self._options.detect
        sources = open_sources(self._sources, options.fps)
        if len(sources.cameras) == 1 and _lacks_calibration(sources.config):
            fix = "give two or more videos, or a rig with this camera's calibration"
            raise InputError("one camera alone cannot be calibrated from its people", fix)
        footage = [
            (
                camera.name,
                camera.path.resolve(),
                camera.digest(sources.numbers(camera, options.every)),
            )
            for camera in sources.cameras
        ]
        model = Path(options.detector.partition(":")[2]).expanduser()
        files = [*_files_without_footage(sources.config), *(sorted(model.glob("*")) or [model])]
        # These three say only how the work is done, so changing them repeats nothing.
        settings = replace(options, batch_size=1, device=None, cache=True)
        key = self._origin((settings, footage), files, sources.inputs)
        outputs = [self._rig_file, self.rig / TABLE]
        found = self._step("detect", key, outputs, lambda: detect_rig(sources, self.rig, options))
        warn_of_cameras(found, options.min_score)
        if not found["boxes"]:
            raise StepError("nobody was found in any camera", "see the warnings above")
        self._require_shared_frames(sources.config)
        return key

    def _require_shared_frames(self, detected: RigConfig) -> None:
        """An edited frame_offset can move a camera's boxes between those of the others."""
        every = self._options.detect.every
        before = {camera.name: camera.frame_offset for camera in detected.cameras}
        moved = [c.frame_offset - before.get(c.name, 0) for c in read_rig_config(self.rig).cameras]
        if len({shift % every for shift in moved}) > 1 and not detected.camera_fps:
            raise StepError(
                f"with --every {every}, these frame offsets leave cameras no frame in common",
                f"use multiples of {every}, or give this rig as the source, with another -o",
                self._rig_file,
            )

    def _copy(self, rig: RigConfig) -> str:
        def copy() -> Result:
            fps = self._options.detect.fps
            outputs = [self._rig_file, self.rig / TABLE]
            if rig.embeddings and not (self.rig / _FEATURES).exists():
                outputs.append(self.rig / _FEATURES)  # a copy, which an encoder may replace
            self._rig_journal.protect(outputs, rig.inputs)
            with self._rig_journal.writing(outputs):
                outputs[1].unlink(missing_ok=True)  # the copy of an earlier run
                write_rig_config(replace(rig, fps=fps, camera_fps={}) if fps else rig, self.rig)
            return {"boxes_from": str(rig.file)}

        rig.require_boxes()
        settings = rig.file.resolve(), self._options.detect.fps
        key = self._origin(settings, _files_without_footage(rig), rig.inputs)
        self._step("detect", key, [self._rig_file], copy)
        return key

    def _origin(self, settings: object, files: list[Path], inputs: list[Path]) -> str:
        """The first step's key. Later steps change the rig in place, so it covers theirs too."""
        key = step_key((settings, self.rig.resolve(), self._options.max_offset), files)
        if self._journal.recall("detect", key) is None:
            self._journal.protect([*self._tables, self.page], inputs)
        return key

    def _embed(self, own_features: Path | None) -> None:
        """Without an encoder, the rig gets back the features that its source had, if any."""
        config, features, encoder = read_rig_config(self.rig), self.rig / _FEATURES, self._encoder

        def embed() -> Result:
            assert encoder
            recording, options = read_rig_to_embed(self.rig, "", features), self._options.detect
            job = FeatureJob(recording, encoder, device=options.device, cache=options.cache)
            self._rig_journal.protect([features], [])
            with self._rig_journal.writing([features]):
                job.write(features)
            return {"encoder": encoder.name, "boxes": len(recording)}

        if encoder:
            boxes = [file for file in (config.table, *config.box_files.values()) if file]
            settings = encoder.digest(), self._journal.key_of("detect")
            key = step_key(settings, [*boxes, *config.videos.values()])
            self._step("embed", key, [features], embed)
        elif not self._journal.key_of("embed"):
            return  # any features are the user's own
        if (config.embeddings == features) != bool(encoder):
            with self._rig_journal.writing([self._rig_file]):
                named = features if encoder else own_features
                write_rig_config(replace(config, file=Path("rig"), embeddings=named), self.rig)

    def _calibrate(self, origin: str) -> None:
        def calibrate() -> Result:
            before = self.rig / ".uncalibrated.yaml"  # no output may replace its input
            write_bytes(before, read_bytes(self._rig_file))
            try:
                with self._rig_journal.writing([self._rig_file]):
                    options = {"max_offset": self._options.max_offset, "progress": True}
                    result = calibrate_rig_file(before, self.rig, None, False, False, **options)
            finally:
                before.unlink()
            if "error" in result:
                cause = result["error"].removesuffix("\nNothing was written.")
                raise StepError(
                    f"{cause}\nThe boxes are kept in {self.rig}",
                    "leave that camera out, or add its calibration to rig.yaml there and repeat "
                    "this command. With four known points on the ground, see: sgccca calibrate -h",
                )
            return result

        if _lacks_calibration(read_rig_config(self.rig)):
            self._journal.remember("calibrate", None)
        elif self._journal.recall("calibrate", origin) is None:
            return
        self._step("calibrate", origin, [], calibrate)

    def _check(self) -> None:
        def run_check() -> Result:
            findings = check_rig(self.rig)
            return findings.to_json() | {
                "fault_lines": list(map(str, findings.problems)),
                "advice_lines": list(map(str, findings.advice)),
            }

        config = read_rig_config(self.rig)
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

    def _track(self) -> None:
        def track() -> Result:
            self._journal.protect(self._tables, config.inputs)
            with self._journal.writing(self._tables):
                return asdict(track_files(Detections(config), self._runner, self.outputs))

        config = read_rig_config(self.rig)
        key = self._rig_key(config, self._options.method, self._runner.inputs)
        self._step("track", key, self._tables, track)

    def _report(self) -> None:
        def report() -> Result:
            self._journal.protect([self.page], [])
            with self._journal.writing([self.page]):
                return write_rig_report(self.rig, self.outputs.tracks, self.page)

        key = self._rig_key(read_rig_config(self.rig), None, [self.outputs.tracks])
        self._step("report", key, [self.page], report)

    def _rig_key(self, rig: RigConfig, settings: object = None, files: Sequence[Path] = ()) -> str:
        upstream = version("sgccca"), self._journal.key_of("detect")
        return step_key((settings, upstream), [*_files_without_footage(rig), *files])

    def _step(self, name: str, key: str, outputs: list[Path], work: Callable[[], Result]) -> Result:
        result = self._journal.recall(name, key) if all(map(Path.exists, outputs)) else None
        if not (reused := result is not None):
            result = work()
            self._journal.remember(name, key, result)
        self.steps[name] = {"reused": reused, **result}
        self._on_step(name, self.steps[name])
        return result


def _lacks_calibration(rig: RigConfig) -> bool:
    return any(camera.homography is None and camera.projection is None for camera in rig.cameras)


def _files_without_footage(rig: RigConfig) -> list[Path]:
    """A folder of YOLO labels stands for the files that are read from it."""
    footage = {*rig.videos.values(), *rig.images.values()}
    label_folders = set(filter(Path.is_dir, rig.box_files.values()))
    files: list[Path] = []
    for path in rig.inputs:
        if path in label_folders:
            files += yolo.input_files(path)
        elif path not in footage:
            files.append(path)
    return files
