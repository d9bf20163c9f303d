"""The result of one detection. Each full-resolution map is computed on first access."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from rasod_ros.imaging.alignment import Alignment
from rasod_ros.imaging.types import Image, Size
from rasod_ros.imaging.warping import NetworkInput
from rasod_ros.network.metadata import ModelInfo
from rasod_ros.parameters import DEFAULT_MIN_OBJECT_AREA
from rasod_ros.runtime.objects import SalientObject, find_objects
from rasod_ros.runtime.probability import (
    compute_mask,
    compute_probability,
    compute_uint8_probability,
)
from rasod_ros.runtime.raw_output import RawOutput

_ERROR_INDEX, _RGB_GATE_INDEX, _THERMAL_GATE_INDEX, _RGB_WEIGHT_INDEX = range(4)
# Input pixels per pixel of an auxiliary map.
_AUXILIARY_MAP_STRIDE = 4


@dataclass(frozen=True)
class Reliability:
    """The reliability of each camera, from 0 (failed or missing) to 1 (healthy)."""

    rgb: float
    thermal: float


class Result:
    """The output of a `Detector`. Every map is H×W float32 in [0, 1], in the RGB frame.

    `inputs` holds the images that the network received, and `size` is (W, H) in pixels.
    """

    def __init__(
        self, raw_output: RawOutput, inputs: NetworkInput, size: Size, info: ModelInfo
    ) -> None:
        self._raw_output, self._info = raw_output, info
        self.inputs = inputs
        self.size = size

    @property
    def network_seconds(self) -> float:
        """The time that the backend took for this result."""
        return self._raw_output.duration_seconds

    @property
    def alignment(self) -> Alignment | None:
        """The mapping from thermal to RGB pixels that was applied; None if they share one view."""
        return self.inputs.alignment

    @property
    def calibrated(self) -> bool:
        """Whether the model has a reliability calibration for the input size in use.

        Without one, a present camera's reliability is 1 and `uncertainty` is 2·min(p, 1 − p).
        """
        return self._info.calibration is not None

    @property
    def calibration_warning(self) -> str:
        """Why `calibrated` is false, with the input sizes that are calibrated; otherwise empty."""
        return self._info.describe_missing_calibration()

    @cached_property
    def saliency(self) -> Image:
        """The probability that each pixel belongs to a salient object."""
        return compute_probability(self._raw_output.logits, self.size)

    @cached_property
    def coarse_saliency(self) -> Image:
        """`saliency` at the network's square input size, in which objects are found."""
        input_size = _AUXILIARY_MAP_STRIDE * self._raw_output.maps.shape[-1]
        return compute_probability(self._raw_output.logits, (input_size, input_size))

    @cached_property
    def uncertainty(self) -> Image:
        """The probability that `saliency`, thresholded at 0.5, misclassifies each pixel."""
        if (error_logits := self._compute_error_logits()) is None:
            return 2 * np.minimum(self.saliency, 1 - self.saliency)
        return compute_probability(error_logits, self.size)

    @cached_property
    def rgb_uncertainty(self) -> Image:
        """The finest RGB uncertainty gate: high where thermal features correct RGB features."""
        return cv2.resize(self._raw_output.maps[_RGB_GATE_INDEX], self.size)

    @cached_property
    def thermal_uncertainty(self) -> Image:
        """The finest thermal uncertainty gate: high where RGB features correct thermal features."""
        return cv2.resize(self._raw_output.maps[_THERMAL_GATE_INDEX], self.size)

    @cached_property
    def modality_weight(self) -> Image:
        """The weight of RGB in the fused prediction: 1 is RGB only, and 0 is thermal only."""
        return cv2.resize(self._raw_output.maps[_RGB_WEIGHT_INDEX], self.size)

    @cached_property
    def mean_gates(self) -> tuple[float, float]:
        """The mean RGB gate, and the mean thermal gate over the thermal camera's field of view."""
        rgb_gate = self._raw_output.maps[_RGB_GATE_INDEX]
        thermal_gate = self._raw_output.maps[_THERMAL_GATE_INDEX]
        weights = self.inputs.compute_coverage_weights(len(thermal_gate))
        return float(rgb_gate.mean()), float(np.average(thermal_gate, weights=weights))

    @cached_property
    def reliability(self) -> Reliability:
        """The reliability of each camera, from `mean_gates` and the model's calibration."""
        rgb, thermal = float(self.inputs.rgb is not None), float(self.inputs.thermal is not None)
        if (calibration := self._info.calibration) is not None:
            rgb *= calibration.rgb.compute_reliability(self.mean_gates[0])
            thermal *= calibration.thermal.compute_reliability(self.mean_gates[1])
        return Reliability(rgb, thermal)

    @cached_property
    def objects(self) -> list[SalientObject]:
        """The result of `find_objects` at its default thresholds."""
        return self.find_objects()

    def find_objects(
        self, *, threshold: float = 0.5, min_area: float = DEFAULT_MIN_OBJECT_AREA
    ) -> list[SalientObject]:
        """Return the regions with saliency above `threshold`, most salient first.

        A region smaller than `min_area`, a fraction of the image, is discarded.
        """
        return find_objects(self.coarse_saliency, self.size, threshold=threshold, min_area=min_area)

    def compute_uint8_map(self, map_name: str) -> Image:
        """Return `convert_to_uint8` of the map `map_name`, such as `saliency`, at a lower cost."""
        logits = self._raw_output.logits if map_name == "saliency" else None
        if map_name == "uncertainty":
            logits = self._compute_error_logits()
        if logits is None:
            return convert_to_uint8(getattr(self, map_name))
        return compute_uint8_probability(logits, self.size)

    def compute_mask(self, threshold: float) -> Image:
        """Return an H×W uint8 image that is 255 where `saliency` exceeds `threshold`, else 0."""
        return compute_mask(self._raw_output.logits, self.size, threshold)

    def _compute_error_logits(self) -> Image | None:
        """Return the logits of `uncertainty`, or None without a calibrated error head."""
        calibration = self._info.calibration
        if calibration is None or not self._info.architecture.error_head:
            return None
        error_logits = self._raw_output.maps[_ERROR_INDEX]
        return calibration.error_scale * error_logits + calibration.error_bias


def convert_to_uint8(probability: Image) -> Image:
    """Return round(255 × `probability`) as uint8, the format of published and saved maps."""
    return cv2.convertScaleAbs(probability, alpha=255)
