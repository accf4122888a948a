"""The first step: a rig with boxes, from the detector or as a copy of the user's."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path

from sgccca.detect.job import TABLE, detect_rig, warn_of_cameras
from sgccca.detect.loading import DETR, load_detector
from sgccca.detect.sources import Sources, named_rig, open_sources
from sgccca.errors import InputError
from sgccca.io.box_files.label_folders import input_files
from sgccca.io.own_rig import RigConfig, write_rig_config
from sgccca.io.own_rig.clock import refuse_without_rate
from sgccca.io.own_rig.config import RIG_FILE
from sgccca.migrations import KEY_OF_0_2, detect_key_of_0_2
from sgccca.utils.journal import ABSENT, RECOVERED, Journal
from sgccca.workflow.like import earlier_cameras
from sgccca.workflow.step import SITE, Inputs, Result, Step, StepError, rig_part

COLOURS = ".colours.npy"  # from the same pass, until the next step takes them over


class Detect(Step):
    """Later steps and the user change the rig in place, so all start anew when this one does."""

    name = "detect"
    outputs = {RIG_FILE: "the cameras", TABLE: "the boxes"}
    on_rig = True

    def inputs(self) -> Inputs:
        run, options = self.run, self.run.options
        self._footage: Sources | None = None
        self._named = rig = named_rig(run.sources)
        if rig and (options.keep_boxes or not rig.footage):
            rig.require_boxes()
            self._source, self._protected = rig, rig.inputs
            settings: object = rig.file.resolve(), options.detect.fps
        elif options.keep_boxes:
            raise InputError("--keep-boxes is for a rig, and videos have no boxes", "leave it out")
        else:
            self._footage = footage = self._open_footage()
            self._source, self._protected = footage.config, footage.inputs
            settings = self._detection_settings(footage)
        cameras = rig_part(self._source, without=SITE), *earlier_cameras(run)
        settings = settings, cameras, run.rig.resolve(), options.max_offset
        return Inputs(settings, self._model_files(), software=False)

    def is_done(self, key: str) -> bool:
        """If the rig has another origin, this also chooses and clears the place for the new one."""
        run = self.run
        if self._has_boxes(key):
            return True
        Journal(run.path).protect(run.outputs, self._protected)
        if run.journal.key_of(self.name) and not run.journal.is_replaceable(run.rig_file):
            raise InputError(
                "has been edited, and would be overwritten, since the sources, their place on the "
                "disk or the options for detection have changed",
                f"choose a new -o, and add --like {shlex.quote(str(run.rig))} to keep the "
                "calibration and what you drew",
                run.rig_file,
            )
        if run.journal.owner_of(run.rig_file) == RECOVERED:
            run.journal.protect(self.files, self._protected, RECOVERED)
            run.open_draft()
            if self._has_boxes(key):
                return True
            run.journal.set_owner(run.rig_file, None)  # what a draft recovered has failed
        run.journal.protect(self.files, self._protected)
        run.journal.forget_steps()
        return False

    def work(self) -> Result:
        run = self.run
        (colours := self.folder / COLOURS).unlink(missing_ok=True)
        if self._footage:
            if self._named and self._named.has_boxes:
                self._say("the rig's own boxes are not used; add --keep-boxes to use them")
            wanted = colours if run.options.encoder in (None, "colour") else None
            result = detect_rig(self._footage, self.folder, run.options.detect, wanted, self._say)
            result["output"] = str(run.rig)
        else:
            result = self._copy(self._source)
        run.journal.adopt([run.table])
        run.journal.remember("table", run.journal.written(run.table))
        return result

    def summary(self, result: Result) -> str:
        if "boxes_from" in result:
            return f"not needed, as {result['boxes_from']} has boxes"
        pictures = sum(camera["pictures"] for camera in result["cameras"].values())
        examined = f", of which {n:,} were examined" if (n := result["examined"]) < pictures else ""
        return f"{result['boxes']:,} boxes in {pictures:,} pictures{examined}"

    def _say(self, line: str) -> None:
        print(f"{self.name}: {line}", file=sys.stderr)

    def conclude(self, result: Result) -> None:
        if self._footage:
            warn_of_cameras(result, self.run.options.detect.min_score)
            if not result["boxes"]:
                raise StepError("nobody was found in any camera", "see the warnings above")
            self._require_shared_frames(self._footage.config)

    def _open_footage(self) -> Sources:
        footage = open_sources(self.run.sources, self.run.options.detect.fps)
        if len(footage.cameras) == 1 and footage.config.uncalibrated:
            fix = "give two or more videos, or a rig with this camera's calibration"
            raise InputError("one camera alone cannot be calibrated from its people", fix)
        if not footage.config.fps:
            refuse_without_rate(footage.config)
        return footage

    def _detection_settings(self, footage: Sources) -> object:
        options = self.run.options.detect
        pictures = [
            (
                camera.name,
                camera.path.resolve(),
                camera.digest(footage.numbers(camera, options.every)),
                *footage.timing(camera),
            )
            for camera in footage.cameras
        ]
        # These say only how the work is done, so changing them repeats nothing. The default
        # detector counts as one, whichever the hub gave.
        settings = replace(options, batch_size=1, device=None, cache=True)
        is_own = str(options.detector).startswith("py:")
        return settings, options.normalisation, pictures, is_own and load_detector(options).digest

    def _model_files(self) -> list[Path]:
        model = Path(str(self.run.options.detect.detector or DETR).partition(":")[2]).expanduser()
        return (sorted(model.glob("*")) or [model]) if self._footage else []

    def _has_boxes(self, key: str) -> bool:
        """The user may edit the table, but another command may not have replaced it."""
        run, journal = self.run, self.run.journal
        written = journal.written(run.table)
        is_there = run.rig_file.exists() and (run.table.exists() or written == ABSENT)
        if not is_there or journal.key_of("table") != written:
            return False
        stored = journal.key_of(self.name) or ""
        if stored.startswith(KEY_OF_0_2) and not run.options.like:
            return stored == self._key_of_0_2()
        return stored == key

    def _key_of_0_2(self) -> str:
        options, rig, footage = self.run.options, self._source, self._footage
        given = [path for path in rig.inputs if path not in rig.footage_files]
        files = [*(file for path in given for file in input_files(path)), *self._model_files()]
        pictures = (
            [
                (
                    own.name,
                    own.path.resolve(),
                    own.digest(footage.numbers(own, options.detect.every or 1)),
                )
                for own in footage.cameras
            ]
            if footage
            else []
        )
        return detect_key_of_0_2(options, rig.file, pictures, self.run.rig, files)

    def _copy(self, rig: RigConfig) -> Result:
        journal, fps = self.run.journal, self.run.options.detect.fps
        self.run.table.unlink(missing_ok=True)  # the copy of an earlier run
        before = journal.files()
        write_rig_config(replace(rig, fps=fps, camera_fps={}) if fps else rig, self.folder)
        journal.adopt(set(journal.files()).difference(before))
        return {"boxes_from": str(rig.file)}

    def _require_shared_frames(self, detected: RigConfig) -> None:
        """Unless they are matched by time, an offset can move a camera's boxes between others'."""
        every, config = self.run.options.detect.every or 1, self.run.config()
        before = {camera.name: camera.frame_offset for camera in detected.cameras}
        moved = [c.frame_offset - before.get(c.name, 0) for c in config.cameras]
        if config.time_tolerance and config.time_tolerance * (config.fps or 1) >= every / 2:
            return
        if len({shift % every for shift in moved}) > 1 and not detected.camera_fps:
            raise StepError(
                f"with --every {every}, these frame offsets leave cameras no frame in common",
                f"use multiples of {every}, or give this rig as the source, with another -o",
                self.run.rig_file,
            )
