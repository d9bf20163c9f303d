"""Heuristic labels for a degraded image. The network detects degradation; these only name it."""

import cv2
import numpy as np

from rasod_ros.imaging.types import Image


def classify_degradation(image: Image) -> str:
    """Return the probable cause of low reliability, as text for a diagnostic message.

    `image` is uint8 at the network's input size: H×W×3 for RGB, or H×W for thermal.
    """
    is_rgb = image.ndim == 3
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if is_rgb else image
    laplacian_magnitude = np.abs(cv2.Laplacian(gray, cv2.CV_32F))
    intensity_std = float(gray.std())
    if is_rgb and gray.mean() < 50:
        return "dark or covered"
    if np.median(laplacian_magnitude) > 14:
        return "noisy"
    if np.mean((gray >= 220) & (laplacian_magnitude == 0)) > 0.04:
        return "dazzled" if is_rgb else "saturated in patches"
    if intensity_std < 15:
        return "low in contrast or covered"
    if is_rgb and np.percentile(laplacian_magnitude, 99) < 0.5 * intensity_std:
        return "blurred"
    return "partly obscured or degraded"
