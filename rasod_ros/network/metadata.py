"""The metadata that is stored with the weights, in checkpoints and in exported models."""

import math
from collections.abc import Mapping

import msgspec

from rasod_ros.errors import ModelError
from rasod_ros.imaging.resizing import Preprocessing
from rasod_ros.network.config import Architecture
from rasod_ros.utils.schema import Settings

FORMAT_VERSION = 2
# Version 1 lacks `detail_head`, `auto_gain` and `hard_swish`, so their defaults must remain False.
_SUPPORTED_VERSIONS = ("1", "2")
# The tensor names of an exported model.
INPUT_NAMES = ("rgb", "thermal")
OUTPUT_NAMES = ("logits", "maps")


class GateLevels(Settings, frozen=True):
    """The mean uncertainty gate (0 to 1) of one camera when healthy and when failed."""

    healthy: float
    failed: float

    def compute_reliability(self, mean_gate: float) -> float:
        """Map `mean_gate` logistically: 0.97 at `healthy`, 0.5 midway and 0.03 at `failed`."""
        severity = (mean_gate - self.healthy) / (self.failed - self.healthy)
        return (1 - math.tanh(3.5 * (severity - 0.5))) / 2


class ReliabilityCalibration(Settings, frozen=True):
    """Gate levels and Platt scaling, fitted on validation data.

    The error probability is sigmoid(`error_scale` · error logit + `error_bias`).
    """

    rgb: GateLevels
    thermal: GateLevels
    error_scale: float = 1.0
    error_bias: float = 0.0


class ModelInfo(Settings, frozen=True):
    """The settings needed to construct a network, prepare its inputs and interpret its outputs."""

    architecture: Architecture
    preprocessing: Preprocessing
    calibration: ReliabilityCalibration | None = None
    """The calibration at `preprocessing.size`."""
    other_calibrations: dict[int, ReliabilityCalibration] = msgspec.field(default_factory=dict)
    """The calibrations at other input sizes, keyed by size in pixels. Optional in a file."""

    def get_calibration(self, input_size: int) -> ReliabilityCalibration | None:
        """Return the calibration for `input_size` pixels, or None if it was not measured."""
        if input_size == self.preprocessing.size:
            return self.calibration
        return self.other_calibrations.get(input_size)

    @property
    def calibrated_sizes(self) -> list[int]:
        """The input sizes, in ascending order, at which reliability was measured."""
        sizes = {self.preprocessing.size, *self.other_calibrations}
        return sorted(size for size in sizes if self.get_calibration(size))

    def with_input_size(self, input_size: int) -> "ModelInfo":
        """Return a copy for `input_size` pixels, in which each calibration keeps its own size."""
        return msgspec.structs.replace(
            self,
            preprocessing=msgspec.structs.replace(self.preprocessing, size=input_size),
            calibration=self.get_calibration(input_size),
            other_calibrations={
                size: calibration
                for size in self.calibrated_sizes
                if size != input_size and (calibration := self.get_calibration(size))
            },
        )

    def describe_missing_calibration(self) -> str:
        """Return why reliability cannot be estimated at `preprocessing.size`; empty if it can."""
        if self.calibration is not None:
            return ""
        if not self.calibrated_sizes:
            return "this model is not calibrated to estimate reliability"
        return (
            f"this model is not calibrated to estimate reliability at input_size "
            f"{self.preprocessing.size}, only at {', '.join(map(str, self.calibrated_sizes))}"
        )

    def to_metadata(self) -> dict[str, str]:
        """Serialize the fields and `FORMAT_VERSION` as safetensors or ONNX metadata."""
        return encode_metadata(msgspec.structs.asdict(self) | {"format_version": FORMAT_VERSION})

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], *, origin: object) -> "ModelInfo":
        """Parse the result of `to_metadata`. `origin` identifies the file in error messages.

        Raises:
            ModelError: `metadata` is invalid, or its format version is missing or unsupported.
        """
        version = metadata.get("format_version")
        if version is None:
            raise ModelError(f"model {origin} was not written by `rasod train` or `rasod export`")
        if version not in _SUPPORTED_VERSIONS:
            raise ModelError(
                f"model {origin} has format version {version}; upgrade rasod_ros to read it"
            )
        try:
            values = {"other_calibrations": "{}", **metadata}
            fields = {key: msgspec.json.decode(values[key]) for key in cls.__struct_fields__}
            # JSON stores the integer keys of `other_calibrations` as strings.
            return msgspec.convert(fields, cls, str_keys=True)
        except (KeyError, msgspec.DecodeError) as error:
            raise ModelError(
                f"model {origin} has invalid metadata ({error}); copy the file again"
            ) from None


def encode_metadata(values: Mapping[str, object]) -> dict[str, str]:
    """Encode each of `values` as JSON, because model metadata can contain only strings."""
    return {key: msgspec.json.encode(value).decode() for key, value in values.items()}
