"""The fault severity of a training image before any fault is simulated."""

import cv2
import numpy as np

from rasod_ros.imaging.types import Image

# A sharp night image is more useful than one that is also blurred or noisy, so this is below 1.
_NIGHT_SEVERITY = 0.75


def estimate_underexposure(rgb: Image) -> float:
    """Return the underexposure of `rgb`, from 0 to 0.75. A lit object on black has none."""
    gray = cv2.cvtColor(np.ascontiguousarray(rgb[::4, ::4]), cv2.COLOR_RGB2GRAY)
    mean_factor = np.interp(gray.mean(), (35, 60), (1, 0))
    if not mean_factor:
        return 0.0
    highlight_factor = np.interp(np.percentile(gray, 90), (80, 130), (1, 0))
    return float(_NIGHT_SEVERITY * mean_factor * highlight_factor)


def has_fine_detail(rgb: Image) -> bool:
    """Return whether `rgb` has detail that a covered, blurred or saturated camera would lose."""
    gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    return bool(cv2.absdiff(gray, cv2.blur(gray, (7, 7))).mean() > 3.5 and gray.mean() < 215)


def estimate_contrast_loss(thermal: Image) -> float:
    """Return 1 if `thermal` is uniform, 0 if it is structured, and NaN if it is ambiguous."""
    if thermal.std() <= 5:
        return 1.0
    # This filter removes noise, and keeps bricks, planks and warm regions.
    structure_std = cv2.blur(thermal, (len(thermal) // 24 | 1,) * 2).std()
    return 0.0 if structure_std > max(14, 0.55 * thermal.std()) else np.nan
