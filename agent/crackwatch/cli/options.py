"""The options that several commands share, and the settings that they amount to."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from crackwatch.errors import CrackwatchError

if TYPE_CHECKING:
    from crackwatch.config import Settings

# Each is also a key of the settings file, which checks its value.
MODEL_OPTIONS = {
    "--out": ("DIR", "where the results go"),
    "--mm-per-px": ("X", "scale at the centre of the first frame"),
    "--detector": ("FILE", "an ONNX detector instead of the shipped YOLO11n-SimAM"),
    "--segmenter": ("NAME", "wide-cracknet (the default), doc-cracknet, or an ONNX file"),
    "--areas": ("FILE", "an ONNX model of area defects instead of the shipped area-net, or none"),
    "--materials": ("FILE", "an ONNX model that tells concrete from the rest, or none to take all for concrete"),
    "--backend": ("NAME", "cpu, cuda, tensorrt, or auto (the default): the fastest that is installed"),
}
LENS_OPTIONS = {
    "--focal-px": ("PX", "focal length in pixels, to rectify the surface"),
    "--focal-35mm": ("MM", "or as a 35 mm equivalent; photos usually state it themselves"),
    "--calibration": ("FILE", "an OpenCV calibration file"),
}
LINK_OPTIONS = {
    "--mqtt": ("URL", "mqtt://HOST:PORT or mqtts://HOST:PORT"),
    "--device": ("NAME", "this device's topic level (default: host name and a hardware suffix)"),
}
SURVEY_OPTIONS = {
    "--marker-mm": ("MM", "side of a printed ArUco marker on the surface, which gives the scale"),
    "--standoff-m": ("M", "distance to the surface, which gives the scale with the focal length"),
    "--mavlink": ("ADDRESS", "the autopilot: udpin:HOST:PORT, udpout:HOST:PORT, tcp:HOST:PORT or /dev/PORT,BAUD"),
    "--bridge": ("NAME", "what is inspected: the bridge,"),
    "--element": ("NAME", "its element"),
    "--face": ("NAME", "and that element's face"),
}


def add_options(parser: ArgumentParser, options: dict[str, tuple[str, str]]) -> None:
    parser.add_argument("--config", metavar="FILE", help="YAML settings; the command line wins")
    for option, (metavar, text) in options.items():
        parser.add_argument(option, metavar=metavar, help=text)


def settings_from(arguments: Namespace, *required: str) -> "Settings":
    from crackwatch.config import Settings, load_settings

    settings = load_settings(
        arguments.config, **{key: value for key, value in vars(arguments).items() if key in Settings.model_fields}
    )
    for key in required:
        if not getattr(settings, key):
            raise CrackwatchError(
                f"give {'a source' if key == 'source' else f'--{key}'}, or set {key} in the settings file"
            )
    return settings
