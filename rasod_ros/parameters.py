"""The single declaration of the node's parameters, which the offline commands also use."""

import difflib
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, inspect

from rasod_ros.errors import SettingsError
from rasod_ros.utils.ros_yaml import Sections, matches_node, read_parameter_sections
from rasod_ros.utils.schema import Settings, parse_settings

logger = logging.getLogger(__name__)

BackendName = Literal["auto", "tensorrt", "torch", "openvino"]
Precision = Literal["auto", "fp32", "fp16", "bf16", "int8"]
Palette = Literal["iron", "rainbow", "black_hot"]

_MIN_INPUT_SIZE, _MAX_INPUT_SIZE, _INPUT_SIZE_STEP = 64, 1024, 32
InputSize = Annotated[
    int, Meta(ge=_MIN_INPUT_SIZE, le=_MAX_INPUT_SIZE, multiple_of=_INPUT_SIZE_STEP)
]
"""The width and height of the network's square input, in pixels."""

_INPUT_SIZE_RULE = f"a multiple of {_INPUT_SIZE_STEP} from {_MIN_INPUT_SIZE} to {_MAX_INPUT_SIZE}"
DEFAULT_MIN_OBJECT_AREA = 0.00015
"""About half the area of a person who is 20 pixels tall in a 640×480 frame."""
_TEMPERATURE_LIMITS_C = (-273.15, 5000.0)
_NODE_NAME = "rasod"
# ROS declares the parameters with these prefixes for every node.
_BUILTIN_ROS_PARAMETERS = ("qos_overrides", "use_sim_time", "start_type_description_service")
# Marks a parameter that can be set while the node is configured or active.
_DYNAMIC = Meta(extra={"dynamic": True})


def check_input_size(input_size: int) -> None:
    """Raise `SettingsError` unless `input_size` is a valid `InputSize`."""
    try:
        msgspec.convert(input_size, InputSize)
    except msgspec.ValidationError:
        raise SettingsError(f"input_size {input_size!r} is not {_INPUT_SIZE_RULE}") from None


def _make_meta(
    description: str, minimum: float | None = None, maximum: float | None = None
) -> Meta:
    return Meta(description=description, ge=minimum, le=maximum)


class Parameters(Settings, frozen=True):
    """The node's ROS parameters. Each annotation holds the description, unit and range."""

    model: Annotated[
        str,
        _make_meta("A checkpoint, exported model or the authors' .pth. Empty or lite: bundled."),
    ] = ""
    backend: Annotated[
        BackendName, _make_meta("Inference backend. auto selects the fastest available.")
    ] = "auto"
    precision: Annotated[
        Precision, _make_meta("Numeric precision. auto selects the fastest that keeps accuracy.")
    ] = "auto"
    input_size: Annotated[
        int,
        _make_meta(
            f"Network input size in pixels, {_INPUT_SIZE_RULE}. 0: the model's native size.",
            0,
            _MAX_INPUT_SIZE,
        ),
    ] = 0
    cpu_threads: Annotated[
        int, _make_meta("Maximum threads of one inference on the CPU. 0: one per core.", 0, 1024)
    ] = 0
    gpu_id: Annotated[int, _make_meta("Index of the CUDA device that runs the model.", 0, 63)] = 0
    autostart: Annotated[
        bool, _make_meta("Configure and activate without a lifecycle manager.")
    ] = True

    sync: Annotated[
        Literal["builtin", "message_filters"], _make_meta("Synchronizer that matches the stamps.")
    ] = "builtin"
    sync_window: Annotated[
        float,
        _make_meta(
            "Maximum stamp difference in a pair, in seconds. 0: 3/4 of the shorter period.", 0, 1
        ),
        _DYNAMIC,
    ] = 0.0
    thermal_offset: Annotated[
        float, _make_meta("Seconds added to thermal stamps before pairing.", -4e9, 4e9), _DYNAMIC
    ] = 0.0
    offset_tolerance: Annotated[
        float,
        _make_meta("Seconds by which the cameras' delays may differ without a warning.", 0.01, 60),
        _DYNAMIC,
    ] = 0.075
    camera_timeout: Annotated[
        float,
        _make_meta("Seconds to wait for one camera before continuing without it.", 0.05, 60),
        _DYNAMIC,
    ] = 0.3
    frozen_after: Annotated[
        float,
        _make_meta("Seconds of identical frames until a camera is frozen. 0: disabled.", 0, 3600),
        _DYNAMIC,
    ] = 0.5
    max_age: Annotated[
        float, _make_meta("Maximum seconds that a pair waits for inference.", 0.01, 60), _DYNAMIC
    ] = 0.5
    max_rate: Annotated[
        float, _make_meta("Maximum output rate in Hz. 0: unlimited.", 0, 1000), _DYNAMIC
    ] = 0.0

    reliability_warn: Annotated[
        float, _make_meta("A camera whose reliability stays below this is WARN.", 0, 1), _DYNAMIC
    ] = 0.5
    reliability_hysteresis: Annotated[
        float,
        _make_meta("Margin above reliability_warn at which a camera returns to OK.", 0, 0.5),
        _DYNAMIC,
    ] = 0.1
    mask_threshold: Annotated[
        float,
        _make_meta("The saliency above which a pixel is part of an object.", 0.01, 0.99),
        _DYNAMIC,
    ] = 0.5
    min_object_area: Annotated[
        float, _make_meta("Minimum object area, as a fraction of the frame.", 0, 1), _DYNAMIC
    ] = DEFAULT_MIN_OBJECT_AREA
    ignore_mask: Annotated[
        str, _make_meta("Path of an image of the RGB frame, nonzero where nothing counts.")
    ] = ""
    target_selection: Annotated[
        Literal["most_salient", "warmest", "nearest"],
        _make_meta("Rule that selects the target among the tracks. nearest needs depth."),
        _DYNAMIC,
    ] = "most_salient"
    target_id: Annotated[
        int,
        _make_meta("Track ID to which the target is locked. -1: none.", -1, 2**31 - 1),
        _DYNAMIC,
    ] = -1
    target_min_temperature_c: Annotated[
        float,
        _make_meta("Minimum median temperature of the target, in °C.", *_TEMPERATURE_LIMITS_C),
        _DYNAMIC,
    ] = _TEMPERATURE_LIMITS_C[0]
    target_max_temperature_c: Annotated[
        float,
        _make_meta("Maximum median temperature of the target, in °C.", *_TEMPERATURE_LIMITS_C),
        _DYNAMIC,
    ] = _TEMPERATURE_LIMITS_C[1]
    detections: Annotated[
        bool, _make_meta("Publish saliency/detections and detections_3d; needs vision_msgs.")
    ] = False

    thermal_palette: Annotated[
        Palette, _make_meta("Color map of the thermal image. iron also covers white-hot and raw.")
    ] = "iron"
    thermal_kelvin_per_count: Annotated[
        float,
        _make_meta("Kelvin per raw thermal unit. 0: unknown, so no temperatures.", 0, 100),
        _DYNAMIC,
    ] = 0.0
    thermal_kelvin_offset: Annotated[
        float, _make_meta("Kelvin at a raw thermal value of 0.", -10000, 10000), _DYNAMIC
    ] = 0.0
    thermal_crop_top: Annotated[
        int, _make_meta("Rows to crop from the top of thermal frames.", 0, 8192)
    ] = 0
    thermal_crop_bottom: Annotated[
        int, _make_meta("Rows to crop from the bottom of thermal frames.", 0, 8192)
    ] = 0
    alignment: Annotated[
        str, _make_meta("Path of a file from `rasod align`. Empty: the cameras share one view.")
    ] = ""
    auto_align: Annotated[
        bool, _make_meta("Correct a measured misalignment. false: use one camera instead.")
    ] = True
    check_alignment: Annotated[
        bool, _make_meta("Measure the alignment while running. false also disables auto_align.")
    ] = True
    save_alignment: Annotated[
        str, _make_meta("Path of a new alignment file for the measured alignment. Empty: none.")
    ] = ""
    undistort: Annotated[bool, _make_meta("Undistort each camera that publishes camera_info.")] = (
        False
    )

    rectified: Annotated[
        Literal["auto", "none", "rgb", "thermal", "both"],
        _make_meta("Cameras whose frames are rectified. auto: topics named like image_rect."),
    ] = "auto"
    max_delay: Annotated[
        float,
        _make_meta("Seconds by which a live camera may lag the other and be paired.", 0.05, 8),
        _DYNAMIC,
    ] = 1.5

    def __post_init__(self) -> None:
        if self.input_size:
            check_input_size(self.input_size)
        if self.target_min_temperature_c > self.target_max_temperature_c:
            raise SettingsError(
                f"target_min_temperature_c {self.target_min_temperature_c:g} exceeds "
                f"target_max_temperature_c {self.target_max_temperature_c:g}"
            )

    @property
    def has_temperature_range(self) -> bool:
        """Whether either limit of the target's temperature is set."""
        limits_c = self.target_min_temperature_c, self.target_max_temperature_c
        return limits_c != _TEMPERATURE_LIMITS_C


class ParameterSpec(NamedTuple):
    """The declared metadata of one parameter."""

    description: str
    dynamic: bool
    """Whether it can be set while the node is configured or active."""
    limits: tuple[Any, Any] | None
    """The inclusive minimum and maximum of a numeric parameter."""
    choices: tuple[str, ...]
    """The valid values of an enumerated parameter; otherwise empty."""


def _make_parameter_spec(type_info: Any) -> ParameterSpec:
    value_type = type_info.type
    return ParameterSpec(
        description=type_info.extra_json_schema["description"],
        dynamic=bool(type_info.extra),
        limits=(value_type.ge, value_type.le) if hasattr(value_type, "ge") else None,
        choices=tuple(getattr(value_type, "values", ())),
    )


_TYPE_INFO: Any = inspect.type_info(Parameters)
PARAMETER_SPECS = {field.name: _make_parameter_spec(field.type) for field in _TYPE_INFO.fields}


def select_node_values(values: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return the `values` meant for this node, misspelled ones included, and a warning per other.

    The `/**` section of a parameter file may contain other nodes' parameters.
    """
    node_values, warnings = {}, []
    for name, value in values.items():
        if name in PARAMETER_SPECS or difflib.get_close_matches(name, PARAMETER_SPECS, cutoff=0.75):
            node_values[name] = value
        elif not name.startswith(_BUILTIN_ROS_PARAMETERS):
            warnings.append(f"'{name}' is not a parameter of this node and is ignored")
    return node_values, warnings


def read_parameter_files(paths: Sequence[Path], node_name: str = "") -> dict[str, Any]:
    """Return the values that ROS gives the node with the full `node_name` from `paths`.

    An empty `node_name` is inferred from the headings, and each file must then apply to it.

    Raises:
        SettingsError: A file is invalid, has settings only under another heading, or is ambiguous.
    """
    sections, is_offline = read_parameter_sections(paths), not node_name
    node_name = node_name or _infer_node_name(sections, paths)
    for path in paths:
        file_sections = read_parameter_sections([path], log_repetitions=False)
        matching = [heading for heading in file_sections if matches_node(heading, node_name)]
        ignored = [
            heading for heading in _find_node_headings(file_sections) if heading not in matching
        ]
        message = f"{path} has no `ros__parameters` under `/**:` or `{node_name}:`"
        if ignored:
            message = f"{path}: the heading `{ignored[0]}:` does not match the node {node_name}"
        if not matching and (ignored or is_offline):
            raise SettingsError(f"{message}; use the heading `/**:`, as config/rasod.yaml does")
        # A file with a section for this very node may have sections for other instances too.
        if not matching or (ignored and all(heading.endswith("*") for heading in matching)):
            logger.warning("%s", message)
    return {
        name: value
        for heading, values in sections.items()
        if matches_node(heading, node_name)
        for name, value in values.items()
    }


def load_parameters(
    path: str | Path | Sequence[Path] | None = None, **overrides: Any
) -> Parameters:
    """Read ROS parameter files as the node does, without importing ROS.

    Args:
        path: The YAML file, several of which the later take precedence, or None for the defaults.
        overrides: Values that take precedence over the files. A value of None is ignored.

    Raises:
        SettingsError: A file is unreadable, has no section for this node or has several, or a
            name or value is invalid.
    """
    paths = [Path(path)] if isinstance(path, str | Path) else list(path or ())
    origin = ", ".join(map(str, paths)) or "options"
    values, warnings = select_node_values(read_parameter_files(paths))
    for warning in warnings:
        logger.warning("%s: %s", origin, warning)
    values |= {key: value for key, value in overrides.items() if value is not None}
    return parse_settings(Parameters, values, origin=origin)


def format_ros_arguments(parameters: Parameters) -> list[str]:
    """Return the `--ros-args` arguments that set all of `parameters` on a node."""
    arguments = ["--ros-args"]
    for name, value in msgspec.structs.asdict(parameters).items():
        # ROS parses a value as YAML: a float needs a decimal point, and JSON quoting keeps a path
        # such as "1.0" a string.
        text = f"{value:.9f}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
        arguments += ["-p", f"{name}:={text}"]
    return arguments


def _find_node_headings(sections: Sections) -> list[str]:
    """Return the headings under which at least half of the names are parameters of this node."""
    headings = []
    for heading, values in sections.items():
        names = [name for name in values if not name.startswith(_BUILTIN_ROS_PARAMETERS)]
        if 0 < len(names) <= 2 * sum(name in PARAMETER_SPECS for name in names):
            headings.append(heading)
    return headings


def _infer_node_name(sections: Sections, paths: Sequence[Path]) -> str:
    """Return the full name, namespace included, of the one node that `sections` configure."""
    node_names = {f"/{heading.lstrip('/')}" for heading in sections if "*" not in heading}
    node_names = {name for name in node_names if name.endswith(f"/{_NODE_NAME}")}
    if len(node_names) > 1:
        raise SettingsError(
            f"{paths[-1]} is for several nodes ({', '.join(sorted(node_names))}); keep one"
        )
    # Otherwise a wildcard heading, such as /front/**, may imply a namespace.
    for heading in _find_node_headings(sections):
        *tokens, last_token = heading.removeprefix("/").split("/")
        namespace = "".join(f"/{token}" for token in tokens if token != "**").replace("*", "any")
        if not node_names and namespace and last_token in ("*", "**", _NODE_NAME):
            node_names.add(f"{namespace}/{_NODE_NAME}")
    return next(iter(node_names), f"/{_NODE_NAME}")
