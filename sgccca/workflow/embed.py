"""Appearance features: the encoder's; or else the user's own; or else colour, given pictures."""

from dataclasses import replace
from pathlib import Path

from sgccca.detect.sources import named_rig
from sgccca.errors import InputError, warn
from sgccca.reid import load_encoder
from sgccca.reid.features import FeatureJob, read_rig_to_embed
from sgccca.reid.onnx_model import device_for
from sgccca.workflow.detect import COLOURS
from sgccca.workflow.folder import RunFolder
from sgccca.workflow.step import Inputs, Result, Step, rig_part


class Embed(Step):
    name = "embed"
    outputs = {"features.npy": "each box's appearance"}
    on_rig = True

    def __init__(self, run: RunFolder) -> None:
        super().__init__(run)
        options = run.options
        self._is_asked_for = options.encoder not in (None, "none")
        self._encoder = load_encoder("colour")
        if options.encoder and self._is_asked_for:
            self._encoder = load_encoder(options.encoder, None, options.encoder_normalisation)
            if options.detect.device:
                device_for(self._encoder, options.detect.device)

    def perform(self) -> Result | None:
        """Also makes the rig name the features that it is to be tracked with."""
        config, result = self.run.config(), None
        chosen = None if self.run.options.encoder else self._own_features(config.embeddings)
        has_pictures = all(camera.name in config.footage for camera in config.cameras)
        if self._is_asked_for or (has_pictures and not (chosen or self.run.options.encoder)):
            try:
                result, chosen = super().perform(), self.files[0]
            except InputError as error:
                if self._is_asked_for:
                    raise
                warn(f"people are tracked without their colours: {error}")
        if chosen != config.embeddings:
            self.run.rewrite(replace(config, embeddings=chosen))
        return result

    def inputs(self) -> Inputs:
        config = self.run.config()
        settings = self._encoder.digest(), rig_part(config, only=["table", "box_files"])
        return Inputs(settings, [*filter(Path.is_file, config.footage_files)], software=False)

    def work(self) -> Result:
        (features,), options = self.files, self.run.options.detect
        if count := self._take_colours():
            return {"encoder": self._encoder.name, "boxes": count}
        recording = read_rig_to_embed(self.folder, "", features)
        job = FeatureJob(recording, self._encoder, device=options.device, cache=options.cache)
        job.write(features)
        return {"encoder": self._encoder.name, "boxes": len(recording)}

    def summary(self, result: Result) -> str:
        return f"{result['boxes']:,} features from {result['encoder']}"

    def _take_colours(self) -> int:
        """Those that detection has left, if they are wanted and the boxes are still its own."""
        run, left, config = self.run, self.folder / COLOURS, self.run.config()
        is_same = config.table == run.table and run.journal.is_replaceable(run.table)
        if left.exists() and is_same and not config.box_files and self._encoder.name == "colour":
            left.replace(self.files[0])
            return run.results["detect"]["boxes"]
        left.unlink(missing_ok=True)
        return 0

    def _own_features(self, named: Path | None) -> Path | None:
        """Those that the user has named in the run's rig, or in the rig whose boxes it keeps."""
        run, (made,) = self.run, self.files
        is_ours = run.journal.key_of(self.name) and run.journal.is_replaceable(made)
        if named and not (named == made and is_ours):
            return named
        source = named_rig(run.sources) if "boxes_from" in run.results["detect"] else None
        return source.embeddings if source else None
