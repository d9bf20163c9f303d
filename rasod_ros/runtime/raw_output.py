"""The low-resolution output of the network, in the form that every backend returns."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from rasod_ros.imaging.types import Image


class AuxiliaryMaps(Protocol):
    """A 4×h×w array, or a proxy that downloads a map from the GPU when it is indexed."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The map count, the height and the width."""

    def __getitem__(self, index: int, /) -> Image: ...


class RawOutput(NamedTuple):
    """The float32 maps of one inference. Later inferences do not overwrite them."""

    logits: Image
    """Saliency logits (Equation 13), at the resolution of the finest head."""
    maps: AuxiliaryMaps
    """At input_size / 4: error logits, RGB uncertainty, thermal uncertainty and the RGB weight."""
    resized_images: tuple[Image, Image] | None = None
    """The RGB and thermal network inputs, if the backend resized them."""
    duration_seconds: float = 0.0
    """The duration of the backend's call, which `Detector` sets."""


InferenceFunction = Callable[[Image, Image], RawOutput]
"""Runs the network on uint8 RGB (S×S×3) and thermal (S×S) images, where S is the input size."""
