"""The result type of every simulated fault."""

from dataclasses import dataclass

from rasod_ros.imaging.types import Image

# The severity assigned outside a local fault: the rest of that camera's image is suspect too.
BACKGROUND_SEVERITY = 0.55


@dataclass(frozen=True)
class DegradedImage:
    """One camera's square 8-bit image, and the target for its reliability gate.

    Attributes:
        severity: From 0 (healthy) to 1 (unusable), as a scalar or per pixel. NaN means unknown.
    """

    image: Image
    severity: Image | float = 0.0
