"""From a detector's name to the detector."""

from dataclasses import replace

from sgccca.detect.detector import Detector
from sgccca.detect.hub import HubDetector
from sgccca.detect.options import DetectOptions
from sgccca.detect.own import CallableDetector, import_detector
from sgccca.detect.yolo import YoloDetector
from sgccca.errors import InputError, require_choice, warn
from sgccca.utils.runtimes import HubError

DFINE, DETR = "hf:ustc-community/dfine-small-coco", "hf:facebook/detr-resnet-50"


def load_detector(options: DetectOptions) -> Detector:
    """The one that the options name. By default D-FINE-S, or DETR if the hub does not give that."""
    if options.detector is None:
        return _default(options)
    if callable(options.detector):
        _refuse_network_options(options)
        return CallableDetector(options.detector)
    kind, _, source = options.detector.partition(":")
    if not source:
        cause = f'detector "{options.detector}" is not KIND:SOURCE'
        raise InputError(cause, "write hf:MODEL, onnx:FILE or py:MODULE:FUNCTION")
    require_choice("detector kind", kind, ("hf", "onnx", "py"))
    if kind == "py":
        _refuse_network_options(options)
        return import_detector(source)
    settings = source, options.device, options.size, options.label
    if kind == "onnx":
        return YoloDetector(*settings, options.normalisation)
    if options.normalisation:
        raise InputError("a hub model brings its own normalisation", "leave --normalisation out")
    return HubDetector(*settings)


def _default(options: DetectOptions) -> Detector:
    try:
        return load_detector(replace(options, detector=DFINE))
    except HubError as error:
        detector = load_detector(replace(options, detector=DETR))
        warn(f"{error.cause}, so the slower {DETR} finds the people")
        return detector


def _refuse_network_options(options: DetectOptions) -> None:
    if options.size or options.label or options.normalisation:
        cause = "your own detector gets whole pictures, and chooses its class itself"
        raise InputError(cause, "leave --size, --class and --normalisation out")
