"""Visualization of a result: the salient region, the tracks and the camera reliabilities."""

import cv2
import numpy as np

from rasod_ros.imaging.types import Image
from rasod_ros.runtime.result import Result
from rasod_ros.tracking.results import TrackedObject, TrackingResult

# BGR.
_MASK_COLOR = (60, 255, 120)
_RELIABLE_COLOR = (120, 230, 120)
_UNRELIABLE_COLOR = (80, 110, 255)
_TARGET_COLOR = (255, 80, 255)
_TRACK_COLOR = (255, 220, 60)
_PREDICTED_COLOR = (190, 190, 190)
_MASK_OPACITY = 0.4
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_overlay(
    result: Result,
    rgb: Image | None,
    tracking: TrackingResult | None = None,
    *,
    mask_threshold: float = 0.5,
    reliability_warn: float = 0.5,
) -> Image:
    """Return a new BGR image of `result.size` with the salient region tinted and outlined.

    Args:
        result: The inference result.
        rgb: The full-resolution RGB frame, or None to draw on the network's RGB input.
        tracking: The tracks to draw, each with its box, ID, temperature and distance.
        mask_threshold: The saliency above which a pixel is tinted.
        reliability_warn: A reliability below this is drawn in red. The background is the thermal
            input if RGB is absent, or is below both this value and the thermal reliability.
    """
    image = _make_background(result, rgb, reliability_warn)
    _draw_mask(image, (result.saliency > mask_threshold).view(np.uint8))
    if tracking is not None:
        # The target is drawn last, so that nothing covers it.
        for tracked_object in sorted(
            tracking.objects, key=lambda tracked_object: tracked_object is tracking.target
        ):
            _draw_track(image, tracked_object, tracking)
    reliabilities = {"RGB": result.reliability.rgb, "thermal": result.reliability.thermal}
    for line_index, (label, reliability) in enumerate(reliabilities.items()):
        value_text = f"{reliability:.2f}" if result.calibrated or not reliability else "live"
        color = _UNRELIABLE_COLOR if reliability < reliability_warn else _RELIABLE_COLOR
        draw_caption(image, f"{label} {value_text}", line_index, color)
    return image


def draw_caption(
    image: Image, text: str, line_index: int = 0, color: tuple[int, int, int] = (255, 255, 255)
) -> None:
    """Draw `text` in `color` on a darkened strip, `line_index` lines from the top left of `image`.

    `image` is modified in place.
    """
    scale = _compute_drawing_scale(image)
    thickness, line_height = round(1.6 * scale), round(30 * scale)
    (text_width, _), _ = cv2.getTextSize(text, _FONT, 0.7 * scale, thickness)
    top = line_index * line_height
    image[top : top + line_height, : text_width + line_height // 2] //= 4
    origin = (line_height // 4, top + line_height * 3 // 4)
    cv2.putText(image, text, origin, _FONT, 0.7 * scale, color, thickness, cv2.LINE_AA)


def format_label(tracked_object: TrackedObject, tracking: TrackingResult) -> str:
    """Return the ID and known measurements of `tracked_object` in `tracking`, in ASCII."""
    parts = [f"{'target ' if tracked_object is tracking.target else '#'}{tracked_object.track_id}"]
    if tracked_object.temperature_median_c is not None:
        parts.append(f"{tracked_object.temperature_median_c:.1f}C")
    if tracked_object.distance_m is not None:
        parts.append(f"{tracked_object.distance_m:.1f}m")
    return " ".join(parts)


def get_track_color(
    tracked_object: TrackedObject, tracking: TrackingResult
) -> tuple[int, int, int]:
    """Return the BGR color of `tracked_object`, an object of `tracking`."""
    if tracked_object is tracking.target:
        return _TARGET_COLOR
    return _TRACK_COLOR if tracked_object.visible else _PREDICTED_COLOR


def _draw_track(image: Image, tracked_object: TrackedObject, tracking: TrackingResult) -> None:
    scale, color = _compute_drawing_scale(image), get_track_color(tracked_object, tracking)
    left, top, width, height = map(round, tracked_object.box)
    is_target, thickness = tracked_object is tracking.target, max(round(scale), 1)
    cv2.rectangle(image, (left, top, width, height), color, thickness * (2 if is_target else 1))
    if is_target:
        center = tuple(map(round, tracked_object.centre))
        cv2.drawMarker(image, center, color, cv2.MARKER_CROSS, round(14 * scale), 2 * thickness)
    label, font_scale = format_label(tracked_object, tracking), 0.45 * scale
    (text_width, text_height), margin = cv2.getTextSize(label, _FONT, font_scale, thickness)
    left = max(min(left, image.shape[1] - text_width - margin), 0)
    top = max(top - text_height - margin, 0)
    cv2.rectangle(image, (left, top, text_width + margin, text_height + margin), color, cv2.FILLED)
    origin = (left + margin // 2, top + text_height + margin // 3)
    cv2.putText(image, label, origin, _FONT, font_scale, (0, 0, 0), thickness, cv2.LINE_AA)


def _make_background(result: Result, rgb: Image | None, reliability_warn: float) -> Image:
    reliability, inputs = result.reliability, result.inputs
    if inputs.thermal is not None and (
        inputs.rgb is None or reliability.rgb < min(reliability_warn, reliability.thermal)
    ):
        return cv2.cvtColor(cv2.resize(inputs.thermal, result.size), cv2.COLOR_GRAY2BGR)
    assert inputs.rgb is not None
    background = cv2.resize(inputs.rgb, result.size) if rgb is None else rgb
    return cv2.cvtColor(background, cv2.COLOR_RGB2BGR)


def _draw_mask(image: Image, mask: Image) -> None:
    left, top, width, height = cv2.boundingRect(mask)
    if not width:
        return
    region = np.s_[top : top + height, left : left + width]
    blend_matrix = np.c_[(1 - _MASK_OPACITY) * np.eye(3), _MASK_OPACITY * np.array(_MASK_COLOR)]
    blended = cv2.transform(image[region], blend_matrix)
    np.copyto(image[region], blended, where=mask[region][..., None].view(bool))
    contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(image, contours, -1, _MASK_COLOR, round(2 * _compute_drawing_scale(image)))


def _compute_drawing_scale(image: Image) -> float:
    return max(image.shape[0] / 480, 0.6)
