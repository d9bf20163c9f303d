"""Conversion of one frame's files into a training sample."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from rasod_ros.data.dataset import FramePaths
from rasod_ros.data.images import read_image, read_mask
from rasod_ros.imaging.normalization import ThermalNormalizer, normalize_rgb
from rasod_ros.imaging.resizing import Preprocessing
from rasod_ros.imaging.types import Image, get_image_size
from rasod_ros.network.rasod import HEAD_STRIDE
from rasod_ros.parameters import Parameters
from rasod_ros.training.augmentation.copy_paste import (
    LabeledPair,
    crop_upright_objects,
    paste_objects,
)
from rasod_ros.training.augmentation.degraded_image import DegradedImage
from rasod_ros.training.augmentation.faults import (
    MISSING,
    OCCLUDING_FAULTS,
    add_fire,
    apply_fault,
    narrow_field_of_view,
    sample_fault_name,
)
from rasod_ros.training.augmentation.geometric import GeometricTransform, misregister_image
from rasod_ros.training.augmentation.photometric import jitter_color, jitter_thermal
from rasod_ros.training.augmentation.surfaces import make_empty_pair, replace_background
from rasod_ros.training.augmentation.thermal_simulation import simulate_thermal
from rasod_ros.training.frame_files import ConfiguredFramePaths, align_thermal
from rasod_ros.training.image_quality import (
    estimate_contrast_loss,
    estimate_underexposure,
    has_fine_detail,
)
from rasod_ros.training.recipe import AugmentationSettings

_OBJECT_SEARCH_ATTEMPTS = 4
# The probability of a fire in a healthy thermal image, as a multiple of `thermal_fault`.
_FIRE_PROBABILITY_RATIO = 0.25
# The probability that a frame of a `background` dataset receives objects.
_BACKGROUND_PASTE_PROBABILITY = 0.75


class TrainingSample(NamedTuple):
    """NumPy arrays for one frame of size S, or tensors with a leading batch dimension.

    Attributes:
        rgb: S×S×3 uint8.
        thermal: S×S×1 uint8.
        mask: 1×S×S, from 0 to 255 on objects.
        has_mask: False if `mask` is a placeholder of zeros.
        severity: 2×S/4×S/4 float32 fault severity, RGB first. NaN where it is unknown.
    """

    rgb: Any
    thermal: Any
    mask: Any
    has_mask: Any
    severity: Any


class FrameImages(NamedTuple):
    """One frame's 8-bit images. Each is None if the dataset lacks it."""

    rgb: Image | None
    thermal: Image | None
    mask: Image | None

    def map_images(self, function: Callable[[Image], Image]) -> "FrameImages":
        """Apply `function` to each image that is present."""
        return FrameImages(*(None if image is None else function(image) for image in self))


def read_frame_images(paths: FramePaths) -> FrameImages:
    """Read and normalize the frame at `paths`. Raises `FrameError` for an undecodable file."""
    parameters = paths.parameters if isinstance(paths, ConfiguredFramePaths) else Parameters()
    normalize_thermal = ThermalNormalizer.from_parameters(parameters)
    rgb = normalize_rgb(read_image(paths.rgb)) if paths.rgb else None
    thermal = normalize_thermal(read_image(paths.thermal)) if paths.thermal else None
    if parameters.alignment and rgb is not None and thermal is not None:
        thermal = align_thermal(thermal, get_image_size(rgb), parameters.alignment)
    return FrameImages(
        rgb,
        thermal,
        read_mask(paths.mask).view(np.uint8) * np.uint8(255) if paths.mask else None,
    )


def make_validation_sample(images: FrameImages, preprocessing: Preprocessing) -> TrainingSample:
    """Resize `images` without augmentation. A missing camera is blank, not simulated."""
    rgb, thermal, mask = images.map_images(preprocessing.resize_image)
    blank = np.zeros((preprocessing.size, preprocessing.size, 3), np.uint8)
    return _pack_sample(
        DegradedImage(blank, 1.0)
        if rgb is None
        else DegradedImage(rgb, estimate_underexposure(rgb)),
        DegradedImage(blank[..., 0], 1.0) if thermal is None else DegradedImage(thermal),
        mask,
    )


@dataclass(frozen=True)
class SampleAugmenter:
    """Builds one augmented sample.

    Attributes:
        read_other_pair: Returns a random frame that has both cameras and a mask, or None if no
            dataset has one.
    """

    preprocessing: Preprocessing
    settings: AugmentationSettings
    rng: Generator
    read_other_pair: Callable[[], LabeledPair | None]

    def make_sample(self, images: FrameImages, *, is_background: bool) -> TrainingSample:
        """Augment `images`. `is_background` marks a frame that contains no objects."""
        settings, rng, size = self.settings, self.rng, self.preprocessing.size
        # Real thermal would still show the object, so only simulated thermal can follow this.
        is_empty = images.thermal is None and rng.random() < settings.empty
        rgb, thermal, mask = (
            self._make_empty_scene(images)
            if is_empty
            else self._transform_scene(self._paste_objects(images, is_background))
        )
        thermal_severity = (
            estimate_contrast_loss(thermal) if is_empty and thermal is not None else 0
        )
        rgb_fault, thermal_fault = self._sample_faults(has_rgb=rgb is not None)
        if rgb is None:
            rgb = np.zeros((size, size, 3), np.uint8)
        needs_thermal = rgb_fault in (*OCCLUDING_FAULTS, "low-light")

        if thermal is None and (mask is None or thermal_fault == MISSING):
            thermal, thermal_fault = np.zeros((size, size), np.uint8), MISSING
        elif thermal is None:
            assert mask is not None
            thermal = simulate_thermal(rgb, mask, rng, force_contrast=needs_thermal)
        elif not is_empty and rng.random() < settings.colour:
            thermal = jitter_thermal(thermal, rng)
        if rng.random() < settings.colour:
            rgb = jitter_color(rgb, rng)

        underexposure = estimate_underexposure(rgb)
        # The mask follows RGB, so thermal may contradict it only while RGB shows the objects.
        if not (needs_thermal or underexposure or is_empty) and rng.random() < settings.misalign:
            thermal = self._misalign_thermal(thermal)
        # An empty scene can be enlarged or uniform, which leaves the camera's health unknown.
        is_ambiguous = is_empty and not underexposure and not has_fine_detail(rgb)
        rgb_input = DegradedImage(rgb, np.nan if is_ambiguous else underexposure)
        if rgb_fault:
            degraded = apply_fault(rgb_fault, rgb, rng)
            rgb_input = DegradedImage(degraded.image, np.maximum(degraded.severity, underexposure))
        thermal_input = DegradedImage(thermal, thermal_severity)
        if thermal_fault:
            thermal_input = apply_fault(thermal_fault, thermal, rng)
        elif mask is not None and rng.random() < settings.thermal_fault * _FIRE_PROBABILITY_RATIO:
            thermal_input = add_fire(thermal_input, mask, rng)
        if rng.random() < settings.narrow and not {rgb_fault, thermal_fault} & OCCLUDING_FAULTS:
            thermal_input = narrow_field_of_view(thermal_input, rng)
        return _pack_sample(rgb_input, thermal_input, mask)

    def _make_empty_scene(self, images: FrameImages) -> FrameImages:
        if images.mask is not None and self.rng.random() < 0.45:
            crop = GeometricTransform.find_background_crop(images.mask, self.rng)
            if crop is not None:
                return images.map_images(
                    lambda image: crop.transform_image(image, self.preprocessing)
                )
        rgb, thermal = make_empty_pair(self.preprocessing.size, self.rng)
        return FrameImages(rgb, thermal, np.zeros_like(thermal))

    def _transform_scene(self, images: FrameImages) -> FrameImages:
        transform = GeometricTransform.from_settings(self.settings, self.rng)
        rgb, thermal, mask = images.map_images(
            lambda image: transform.transform_image(image, self.preprocessing)
        )
        use_plain_background = thermal is None and self.rng.random() < self.settings.plain
        if use_plain_background and rgb is not None and mask is not None and mask.any():
            rgb = replace_background(rgb, mask, self.rng)
        return FrameImages(rgb, thermal, mask)

    def _paste_objects(self, images: FrameImages, is_background: bool) -> FrameImages:
        rgb, thermal, mask = images
        probability = _BACKGROUND_PASTE_PROBABILITY if is_background else self.settings.paste
        if rgb is None or thermal is None or self.rng.random() >= probability:
            return images
        if mask is None and not is_background:
            return images
        for _ in range(_OBJECT_SEARCH_ATTEMPTS):
            source = self.read_other_pair()
            if source is not None and (objects := crop_upright_objects(source)):
                mask = np.zeros_like(thermal) if mask is None else mask
                target = make_labeled_pair(rgb, thermal, mask)
                max_height_fraction = 0.6 if is_background else 0.15
                return FrameImages(*paste_objects(target, objects, max_height_fraction, self.rng))
        return images

    def _sample_faults(self, *, has_rgb: bool) -> tuple[str | None, str | None]:
        settings, rng = self.settings, self.rng
        rgb_fault = None if has_rgb else MISSING
        if has_rgb and rng.random() < settings.rgb_fault:
            rgb_fault = sample_fault_name("rgb", rng, allow_missing=True)
        # Simultaneous faults are rarer than independent sampling would make them.
        thermal_probability = settings.thermal_fault * (0.4 if rgb_fault else 1)
        if rgb_fault == MISSING or rng.random() >= thermal_probability:
            return rgb_fault, None
        allow_missing = rgb_fault not in OCCLUDING_FAULTS
        return rgb_fault, sample_fault_name("thermal", rng, allow_missing=allow_missing)

    def _misalign_thermal(self, thermal: Image) -> Image:
        """Warp `thermal` or replace it with another scene. The camera itself stays healthy."""
        if self.rng.random() < 0.25 and (other_pair := self.read_other_pair()) is not None:
            return jitter_thermal(self.preprocessing.resize_image(other_pair.thermal), self.rng)
        return misregister_image(thermal, self.rng)


def make_labeled_pair(rgb: Image, thermal: Image, mask: Image) -> LabeledPair:
    """Resize `thermal` and `mask` to the size of `rgb`."""
    size = rgb.shape[1::-1]
    return LabeledPair(
        rgb, cv2.resize(thermal, size), cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST)
    )


def _pack_sample(rgb: DegradedImage, thermal: DegradedImage, mask: Image | None) -> TrainingSample:
    map_size = len(rgb.image) // HEAD_STRIDE
    severity = np.empty((2, map_size, map_size), np.float32)
    for plane, camera_input in zip(severity, (rgb, thermal), strict=True):
        values = np.atleast_2d(np.asarray(camera_input.severity, np.float32))
        plane[:] = cv2.resize(values, (map_size, map_size))
    return TrainingSample(
        rgb=np.array(rgb.image),
        thermal=np.array(thermal.image[..., None]),
        mask=np.array(np.zeros_like(thermal.image) if mask is None else mask)[None],
        has_mask=mask is not None,
        severity=severity,
    )
