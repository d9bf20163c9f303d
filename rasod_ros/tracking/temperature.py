"""The temperature of a region, from the raw values of a radiometric camera."""

import numpy as np

from rasod_ros.imaging.camera_model import CameraModel
from rasod_ros.imaging.homography import compute_scale_factor, make_scaling_matrix
from rasod_ros.imaging.thermal_range import find_valid_pixels
from rasod_ros.imaging.types import Image, get_image_size
from rasod_ros.runtime.regions import Region
from rasod_ros.runtime.result import Result
from rasod_ros.tracking.sampling import sample_region

_ZERO_CELSIUS_KELVIN = 273.15
# The fraction of a region that must be valid and within the thermal camera's field of view.
_MIN_VALID_FRACTION = 0.25
# Samples per thermal pixel along each axis. Above √2, a rotated grid misses no pixel.
_OVERSAMPLING_RATIO = 1.5
_MAX_SAMPLES_PER_MAP_PIXEL = 8.0
# The median is taken from about this many samples, and the maximum from all.
_MEDIAN_SAMPLE_COUNT = 3000


class TemperatureMeter:
    """Measures the regions of `result` in the cropped raw image `counts`.

    A value is `kelvin_per_count` × count + `kelvin_offset` kelvin. `distortion_model` is the
    thermal lens if `result` was undistorted with it, and otherwise None.
    """

    def __init__(
        self,
        counts: Image,
        result: Result,
        distortion_model: CameraModel | None,
        kelvin_per_count: float,
        kelvin_offset: float,
    ) -> None:
        self._counts, self._distortion_model = counts, distortion_model
        self._scale, self._offset_c = kelvin_per_count, kelvin_offset - _ZERO_CELSIUS_KELVIN
        thermal_size, map_size = get_image_size(counts), get_image_size(result.coarse_saliency)
        thermal_to_rgb = (
            result.alignment.get_matrix(result.size, thermal_size)
            if result.alignment
            else make_scaling_matrix(thermal_size, result.size)
        )
        self._thermal_to_map = make_scaling_matrix(result.size, map_size) @ thermal_to_rgb
        density = _OVERSAMPLING_RATIO / compute_scale_factor(self._thermal_to_map, thermal_size)
        self._samples_per_pixel = min(max(density, 1.0), _MAX_SAMPLES_PER_MAP_PIXEL)

    def measure_region(self, region: Region) -> tuple[float, float] | tuple[None, None]:
        """Return the median and the maximum of `region` in °C, or None twice if unknown."""
        samples = sample_region(
            self._counts,
            region,
            self._thermal_to_map,
            self._distortion_model,
            self._samples_per_pixel,
        )
        subset = samples[:: max(samples.size // _MEDIAN_SAMPLE_COUNT, 1) | 1]
        valid_subset = np.sort(subset[find_valid_pixels(subset)])
        if valid_subset.size <= _MIN_VALID_FRACTION * subset.size:
            return None, None
        maximum = samples.max(keepdims=True)
        if not find_valid_pixels(maximum)[0]:
            maximum = samples[find_valid_pixels(samples)].max(keepdims=True)
        return (
            float(valid_subset[valid_subset.size // 2]) * self._scale + self._offset_c,
            float(maximum[0]) * self._scale + self._offset_c,
        )
