"""Resizing to the network's input size, shared by training and inference."""

import math
from typing import Literal

import cv2
import numpy as np
import PIL.Image

from rasod_ros.imaging.types import Array, Image
from rasod_ros.parameters import InputSize
from rasod_ros.utils.schema import Settings


class Preprocessing(Settings, frozen=True):
    """A model's input size and resampling filter. Model files store these field names."""

    size: InputSize = 256
    resampling: Literal["supersampled", "pillow"] = "supersampled"

    def resize_image(self, image: Image) -> Image:
        """Resize an 8-bit `image` to `size`×`size`. An image of that size is not copied."""
        target_size = (self.size, self.size)
        if image.shape[:2] == target_size:
            return image
        if self.resampling == "pillow":
            bilinear = PIL.Image.Resampling.BILINEAR
            return np.asarray(PIL.Image.fromarray(image).resize(target_size, bilinear))
        # 16 taps per output pixel approximate area averaging, at a cost that is independent of
        # the camera's resolution.
        supersampled = cv2.resize(image, (2 * self.size, 2 * self.size))
        return cv2.resize(supersampled, target_size, interpolation=cv2.INTER_AREA)

    def compute_filter_taps(self, source_length: int) -> tuple[Array, Array]:
        """Return the separable filter of `resize_image` for an axis of `source_length` pixels.

        Returns:
            The source indices and their weights, each with one row per output pixel. Each row of
            weights sums to 1.
        """
        scale = source_length / self.size
        if self.resampling == "pillow":
            centers, support = (np.arange(self.size)[:, None] + 0.5) * scale, max(scale, 1)
            indices = np.floor(centers - support + 0.5) + np.arange(2 * math.ceil(support) + 1)
            weights = np.maximum(1 - np.abs(indices + 0.5 - centers) / support, 0)
            weights *= (indices >= 0) & (indices < source_length)
        else:
            centers = (np.arange(2 * self.size)[:, None] + 0.5) * scale / 2 - 0.5
            indices = np.floor(centers) + (0, 1)
            weights = 1 - np.abs(indices - centers)
        weights = weights.reshape(self.size, -1)
        indices = indices.reshape(self.size, -1).clip(0, source_length - 1).astype(int)
        return indices, weights / weights.sum(1, keepdims=True)
