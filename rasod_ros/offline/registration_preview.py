"""The preview image: thermal edges over RGB, before and after registration."""

import cv2
import numpy as np

from rasod_ros.imaging.alignment import Alignment
from rasod_ros.imaging.homography import get_image_corners, make_scaling_matrix, transform_points
from rasod_ros.imaging.types import Image, Matrix, get_image_size
from rasod_ros.pipeline.overlay import draw_caption
from rasod_ros.registration.samples import SampledFrames

_MAX_ROW_COUNT = 3
_PANEL_WIDTH = 640
_EDGE_COLOR_BGR, _BORDER_COLOR_BGR = (0, 110, 255), (255, 220, 0)


def render_preview(frames: SampledFrames, alignment: Alignment) -> Image:
    """Render up to three of `frames` as BGR rows, without `alignment` (left) and with it."""
    panel_size = (_PANEL_WIDTH, round(_PANEL_WIDTH * frames.rgb_size[1] / frames.rgb_size[0]))
    thermal_size = get_image_size(frames.thermal[0])
    matrices = {
        "before": make_scaling_matrix(thermal_size, panel_size),
        "after": alignment.get_matrix(panel_size, thermal_size),
    }
    positions = (np.arange(_MAX_ROW_COUNT) + 0.5) / _MAX_ROW_COUNT
    rows = []
    for index in np.unique((positions * len(frames.rgb)).astype(int)):
        rgb = cv2.createCLAHE(3.0).apply(cv2.resize(frames.rgb[index], panel_size))
        panels = [
            _render_panel(rgb, frames.thermal[index], matrix, caption)
            for caption, matrix in matrices.items()
        ]
        rows.append(np.hstack(panels))
    return np.vstack(rows)


def _render_panel(rgb: Image, thermal: Image, thermal_to_rgb: Matrix, caption: str) -> Image:
    size = get_image_size(rgb)
    # The square root prevents one hot object from dominating the edge threshold.
    compressed = np.sqrt(thermal - thermal.min(), dtype=np.float32)
    warped = cv2.warpPerspective(compressed, thermal_to_rgb, size, borderMode=cv2.BORDER_REPLICATE)
    coverage = cv2.warpPerspective(np.ones_like(thermal), thermal_to_rgb, size) > 0
    smoothed = cv2.GaussianBlur(warped, (0, 0), 2)
    dx, dy = (cv2.Sobel(smoothed, cv2.CV_32F, order, 1 - order, scale=500) for order in (1, 0))
    threshold = float(np.percentile(np.hypot(dx, dy)[coverage], 92)) if coverage.any() else 0.0
    edges = cv2.Canny(
        dx.astype(np.int16), dy.astype(np.int16), 0.6 * threshold, threshold, L2gradient=True
    )
    panel = cv2.cvtColor(rgb, cv2.COLOR_GRAY2BGR)
    panel[coverage & (edges > 0)] = _EDGE_COLOR_BGR
    outline = transform_points(thermal_to_rgb, get_image_corners(get_image_size(thermal)))
    cv2.polylines(panel, [outline.round().astype(np.int32)], True, _BORDER_COLOR_BGR)
    draw_caption(panel, caption)
    return panel
