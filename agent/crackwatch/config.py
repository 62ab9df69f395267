"""The settings, and the YAML file that holds them. docs/settings.md describes each."""

import difflib
import hashlib
import re
import socket
import uuid
from collections.abc import Hashable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlsplit

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from crackwatch.errors import CrackwatchError

Orientation = Literal["horizontal", "diagonal", "vertical"]
ORIENTATIONS: tuple[Orientation, ...] = get_args(Orientation)
Backend = Literal["auto", "cpu", "cuda", "tensorrt"]
Positive = Annotated[float, Field(gt=0)]
MmPerPx = Annotated[float, Field(ge=0.001, le=200)]
Share = Annotated[float, Field(ge=0, le=1)]
Angle = Annotated[float, Field(ge=0, le=90)]

_MAX_FILE_BYTES = 100_000
_PATH_KEYS = ("out", "detector", "segmenter", "areas", "materials", "source", "calibration")


def default_device() -> str:
    """The host name and a hardware suffix, since cloned cards share a name."""
    serial = Path("/proc/device-tree/serial-number")
    hardware = serial.read_bytes() if serial.is_file() else str(uuid.getnode()).encode()
    return f"{re.sub(r'[^A-Za-z0-9_.-]', '-', socket.gethostname())[:48]}-{hashlib.sha256(hardware).hexdigest()[:6]}"


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class CameraSettings(_Section):
    wait: bool = True
    mount: Literal["gimbal", "forward", "down", "up"] = "gimbal"
    size: Annotated[str, Field(pattern=r"^\d+x\d+$")] | None = None
    format: str | None = None
    roll_deg: Annotated[float, Field(ge=-180, le=180)] | None = None
    delay_s: Annotated[float, Field(ge=0, le=5)] = 0.1
    rangefinder_on_gimbal: bool = False


class LinkSettings(_Section):
    protocol: Literal["auto", "5", "3.1.1"] = "auto"
    username: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    fingerprint: str | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    picture_kbit_s: Annotated[float, Field(ge=0)] = 1000
    commands: bool = False

    @field_validator("fingerprint")
    @classmethod
    def _sha256(cls, text: str | None) -> str | None:
        if text is not None and not re.fullmatch(r"[0-9a-f]{64}", text := re.sub(r"[:\s]", "", text).lower()):
            raise ValueError("expected the 64 hexadecimal digits of a SHA-256 fingerprint")
        return text


class CrackSettings(_Section):
    min_length_mm: Positive = 40
    max_gap_mm: Positive = 30
    min_length_px: Positive | None = None
    max_gap_px: Annotated[float, Field(ge=0, le=500)] | None = None
    min_confidence: Share | None = None
    gate: Share | None = None
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    diagonal_from_deg: Angle = 25
    vertical_from_deg: Angle = 60

    @model_validator(mode="after")
    def _limits_in_order(self) -> "CrackSettings":
        if self.diagonal_from_deg > self.vertical_from_deg:
            raise ValueError("diagonal_from_deg must not exceed vertical_from_deg")
        return self


class GradingSettings(_Section):
    concrete: Literal["reinforced", "prestressed"] = "reinforced"
    reinforced_mm: tuple[Positive, Positive] = (0.30, 1.27)
    prestressed_mm: tuple[Positive, Positive] = (0.10, 0.23)
    spacing_m: tuple[Positive, Positive] = (0.3, 0.9)
    spall_mm: Positive = 150

    @field_validator("reinforced_mm", "prestressed_mm", "spacing_m")
    @classmethod
    def _rising(cls, limits: tuple[float, float]) -> tuple[float, float]:
        if limits[0] > limits[1]:
            raise ValueError("give the smaller limit first")
        return limits

    @property
    def width_limits_mm(self) -> tuple[float, float]:
        return self.reinforced_mm if self.concrete == "reinforced" else self.prestressed_mm


class ReportSettings(_Section):
    firm: str | None = None
    logo: Path | None = None
    inspector: str | None = None
    issued: str | None = None
    units: Literal["metric", "us"] = "metric"

    @field_validator("units", mode="before")
    @classmethod
    def _any_case(cls, units: object) -> object:
        return units.lower() if isinstance(units, str) else units


class AlertRule(_Section):
    """A finding meets a rule when it meets every limit that the rule gives."""

    name: str
    min_width_mm: Positive | None = None
    min_length_mm: Positive | None = None
    min_width_px: Positive | None = None
    min_length_px: Positive | None = None
    orientation: Orientation | None = None
    without_scale: bool = False  # only for cracks that have no millimetres
    defect: str | None = None  # the kind of area that it is for, instead of cracks
    min_area_m2: Positive | None = None

    @model_validator(mode="after")
    def _for_one_kind(self) -> "AlertRule":
        for_cracks = self.model_dump(exclude={"name", "defect", "min_area_m2"}, exclude_defaults=True)
        if for_cracks if self.defect else self.min_area_m2:
            raise ValueError("min_area_m2 goes with defect, and the other limits are for cracks")
        return self


class Settings(_Section):
    source: str | None = Field(default=None, repr=False)
    out: Path | None = None
    mqtt: str | None = Field(default=None, repr=False)
    device: str = Field(default_factory=default_device)
    realtime: bool = False
    from_s: Annotated[float, Field(ge=0)] | None = None
    to_s: Positive | None = None
    detector: str = "yolo11n-simam"
    segmenter: str = "wide-cracknet"
    areas: str = "area-net"
    materials: str = "area-net"
    defect_confidence: Annotated[float, Field(gt=0, le=1)] = 0.25
    backend: Backend = "auto"
    mavlink: str | None = None
    separate_flights: bool = False
    battery_swap_min: Annotated[float, Field(ge=0)] = 20
    min_free_mb: Annotated[float, Field(ge=0)] = 200

    mm_per_px: MmPerPx | None = None
    marker_mm: Annotated[float, Field(ge=1, le=10_000)] | None = None
    marker_dictionary: Annotated[str, Field(pattern=r"^(?i)(4x4|5x5|6x6|7x7)$")] = "4x4"
    standoff_m: Annotated[float, Field(ge=0.01, le=1000)] | None = None
    focal_px: Annotated[float, Field(ge=100, le=1e6)] | None = None
    focal_35mm: Annotated[float, Field(ge=5, le=2000)] | None = None
    calibration: Path | None = None

    bridge: str | None = None
    element: str | None = None
    face: str | None = None
    axis_deg: Annotated[float, Field(ge=0, le=360)] | None = None

    camera: CameraSettings = CameraSettings()
    link: LinkSettings = LinkSettings()
    cracks: CrackSettings = CrackSettings()
    grading: GradingSettings = GradingSettings()
    report: ReportSettings = ReportSettings()
    alerts: tuple[AlertRule, ...] = (
        AlertRule(name="wide", min_width_mm=1.27),
        AlertRule(name="long", min_length_mm=1000, min_width_mm=0.3),
        AlertRule(name="diagonal", min_length_mm=300, min_width_mm=0.3, orientation="diagonal"),
        AlertRule(name="large", min_length_px=300, without_scale=True),
        AlertRule(name="exposed rebar", defect="exposed_rebar"),
    )

    @model_validator(mode="after")
    def _stretch_in_order(self) -> "Settings":
        if self.to_s and (self.from_s or 0) >= self.to_s:
            raise ValueError("--from must lie before --to")
        return self

    @field_validator("device")
    @classmethod
    def _one_topic_level(cls, device: str) -> str:
        if not re.fullmatch(r"[^/+#]{1,64}", device) or not device.isprintable():
            raise ValueError(
                "use 1 to 64 printable characters without /, + or #, since it is one level of an MQTT topic"
            )
        return device

    @field_validator("mavlink")
    @classmethod
    def _autopilot_address(cls, address: str | None) -> str | None:
        # pymavlink would take other text for a file to read, or a program to run.
        if address is not None and not re.fullmatch(
            r"(udpin|udpout|tcp):[\w.-]+:\d{1,5}|/dev/[\w/.:-]+(,\d+)?", address
        ):
            raise ValueError("expected udpin:HOST:PORT, udpout:HOST:PORT, tcp:HOST:PORT or /dev/PORT,BAUD")
        return address

    @field_validator("mqtt")
    @classmethod
    def _broker_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        try:
            parts = urlsplit(url)
            if (
                parts.scheme in {"mqtt", "mqtts"}
                and parts.port != 0
                and (parts.hostname or "").encode("idna")
                and parts.path in {"", "/"}
            ):
                return url
        except ValueError:
            pass  # its message may quote part of a password
        raise ValueError("expected mqtt://HOST:PORT or mqtts://HOST:PORT")


SECTIONS: dict[str, type[BaseModel]] = {
    "": Settings,
    "camera.": CameraSettings,
    "link.": LinkSettings,
    "cracks.": CrackSettings,
    "grading.": GradingSettings,
    "report.": ReportSettings,
}


class _TextLoader(yaml.BaseLoader):
    """Leaves values as text for the settings to interpret, so `element: 007` and `face: no` stay as typed."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        mapping: dict[Hashable, Any] = {}
        for key_node, value_node in node.value:
            key = str(self.construct_object(key_node)).lower().replace("-", "_")
            if key in mapping:
                raise yaml.MarkedYAMLError(problem=f"{key} is given twice", problem_mark=key_node.start_mark)
            mapping[key] = self.construct_object(value_node, deep=True)
        return {key: value for key, value in mapping.items() if value not in ("", "~", "null")}


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise CrackwatchError(f"{path} is too large for a settings file (over {_MAX_FILE_BYTES} bytes)")
        values = yaml.load(path.read_bytes(), _TextLoader) or {}
    except OSError as error:
        raise CrackwatchError(f"cannot read settings {path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        raise CrackwatchError(
            f"{path}, line {error.problem_mark.line + 1 if error.problem_mark else '?'}: {error.problem}"
        ) from error
    except yaml.YAMLError as error:
        raise CrackwatchError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    if not isinstance(values, dict):
        raise CrackwatchError(f"{path} must hold `key: value` lines")
    for key in _PATH_KEYS:
        if isinstance(value := values.get(key), str):
            beside = path.parent / Path(value).expanduser()
            if key in {"out", "calibration"} or (len(value) < 255 and beside.exists()):
                values[key] = str(beside)
    for section in (each for each in (values.get("link"), values.get("report")) if isinstance(each, dict)):
        section |= {
            key: path.parent / Path(name).expanduser()
            for key, name in section.items()
            if key.endswith(("_file", "logo")) and isinstance(name, str)
        }
    return values


def explain(error: ValidationError, what: str = "setting") -> str:
    problem = error.errors()[0]
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        known = [prefix + name for prefix, section in SECTIONS.items() for name in section.model_fields]
        close = difflib.get_close_matches(key, known, 1) if what == "setting" else []
        return f"unknown {what} {key!r}" + (f"; did you mean {close[0]}?" if close else "")
    given = (
        ""
        if key in {"mqtt", "source"} or isinstance(problem["input"], (dict, list))
        else f" (got {problem['input']!r})"
    )
    return f"{f'{what} {key}' if key else f'{what}s'}: {problem['msg'].removeprefix('Value error, ')}{given}"


def load_settings(path: str | Path | None = None, **overrides: Any) -> Settings:
    """Settings from a YAML file, if given. Overrides that are not None win."""
    values = _read(Path(path)) if path else {}
    try:
        return Settings.model_validate(values | {key: value for key, value in overrides.items() if value is not None})
    except ValidationError as error:
        raise CrackwatchError(explain(error)) from None
