"""Geometric augmentation, applied identically to both cameras and the mask."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from rasod_ros.imaging.resizing import Preprocessing
from rasod_ros.imaging.types import Image
from rasod_ros.training.augmentation.random_fields import sample_log_uniform
from rasod_ros.training.recipe import AugmentationSettings

_MAX_ROTATION_DEGREES = 15
_BACKGROUND_CROP_ATTEMPTS = 8


@dataclass(frozen=True)
class GeometricTransform:
    """A crop, flip, rotation and scaling.

    Attributes:
        crop_box: Left, top, right and bottom, as fractions of the image size.
        quarter_turns: Counterclockwise rotations by 90°, as for a camera mounted on its side.
        pivot: The fixed point of the rotation and scaling, as fractions of the image size.
        border_mode: An OpenCV border type. Reflection produces scenes with several objects.
    """

    crop_box: tuple[float, float, float, float] = (0, 0, 1, 1)
    flip: bool = False
    quarter_turns: int = 0
    angle_degrees: float = 0.0
    scale: float = 1.0
    pivot: tuple[float, float] = (0.5, 0.5)
    border_mode: int = cv2.BORDER_REPLICATE

    @classmethod
    def from_settings(cls, settings: AugmentationSettings, rng: Generator) -> "GeometricTransform":
        """Sample a transform with the probabilities in `settings`."""
        crop_size = 1 - rng.uniform(0, settings.crop, 2)
        offset = rng.random(2)
        if rng.random() < settings.aspect:
            # The network's input is square, so a narrow crop reproduces another aspect ratio.
            axis = rng.integers(2)
            crop_size[1 - axis] = rng.uniform(0.9, 1)
            crop_size[axis] = 1 / sample_log_uniform(1.3, 2.6, rng)
            offset[axis] = rng.beta(3, 3)
        left, top = (1 - crop_size) * offset
        shrink = rng.random() < settings.shrink
        rotate = rng.random() < settings.rotate
        reflect = shrink and rng.random() < 0.5
        return cls(
            crop_box=(left, top, left + crop_size[0], top + crop_size[1]),
            flip=rng.random() < settings.flip,
            quarter_turns=int(rng.integers(1, 4)) if rng.random() < settings.orientation else 0,
            angle_degrees=rng.uniform(-1, 1) * _MAX_ROTATION_DEGREES if rotate else 0.0,
            scale=rng.uniform(0.45, 0.9) if shrink else 1.0,
            pivot=(rng.uniform(0.1, 0.9), rng.uniform(0.1, 0.9)) if shrink else (0.5, 0.5),
            border_mode=cv2.BORDER_REFLECT if reflect else cv2.BORDER_REPLICATE,
        )

    @classmethod
    def find_background_crop(cls, mask: Image, rng: Generator) -> "GeometricTransform | None":
        """Return a random crop that contains no pixel of `mask`, or None if none is found."""
        for _ in range(_BACKGROUND_CROP_ATTEMPTS):
            crop_size = rng.uniform(0.3, 0.55)
            left, top = rng.uniform(0, 1 - crop_size, 2)
            transform = cls(crop_box=(left, top, left + crop_size, top + crop_size))
            if not transform.crop_image(mask).any():
                return transform
        return None

    def crop_image(self, image: Image) -> Image:
        """Return a view of the part of `image` inside `crop_box`, at least one pixel in size."""
        height, width = image.shape[:2]
        left, top, right, bottom = np.multiply(self.crop_box, (width, height) * 2).astype(int)
        return image[top : max(bottom, top + 1), left : max(right, left + 1)]

    def transform_image(self, image: Image, preprocessing: Preprocessing) -> Image:
        """Return the transformed `image` at the input size of `preprocessing`."""
        image = preprocessing.resize_image(self.crop_image(image))
        if self.flip:
            image = cv2.flip(image, 1)
        if self.angle_degrees or self.scale != 1:
            size = preprocessing.size
            if self.scale < 0.7:
                # warpAffine has no anti-aliasing filter.
                image = cv2.GaussianBlur(image, (3, 3), 0.3 / self.scale)
            pivot = (self.pivot[0] * size, self.pivot[1] * size)
            matrix = cv2.getRotationMatrix2D(pivot, self.angle_degrees, self.scale)
            image = cv2.warpAffine(image, matrix, (size, size), borderMode=self.border_mode)
        for _ in range(self.quarter_turns):
            image = cv2.rotate(image, cv2.ROTATE_90_COUNTERCLOCKWISE)
        return image


def misregister_image(image: Image, rng: Generator) -> Image:
    """Return the square `image` as an unregistered camera sees it: scaled, shifted or mirrored."""
    size = len(image)
    if rng.random() < 0.15:
        return cv2.flip(image, int(rng.integers(-1, 2)))
    magnitude = rng.uniform(0.15, 1)
    scale = float(np.exp(rng.uniform(-0.25, 0.55) * magnitude))
    matrix = cv2.getRotationMatrix2D((size / 2, size / 2), rng.normal(0, 3 * magnitude), scale)
    matrix[:, 2] = matrix[:, 2] + rng.normal(0, 0.09 * size * magnitude, 2)
    return cv2.warpAffine(image, matrix, (size, size), borderMode=cv2.BORDER_REFLECT)
