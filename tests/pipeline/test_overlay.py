import numpy as np

from rasod_ros.pipeline.overlay import draw_overlay
from tests.helpers.images import compute_iou, compute_mean_absolute_error


def test_overlay_changes_only_the_mask_and_caption_pixels(detector, source_frame):
    result, rgb = detector(source_frame.rgb, source_frame.thermal), source_frame.rgb.copy()
    overlay = draw_overlay(result, rgb, reliability_warn=0)
    is_modified = (overlay != source_frame.rgb[..., ::-1]).any(2)
    assert is_modified[:60, :100].mean() > 0.9
    assert compute_iou(result.saliency[60:], is_modified[60:]) > 0.85
    assert np.array_equal(rgb, source_frame.rgb)


def test_background_is_thermal_without_rgb(detector, source_frame):
    corner = np.s_[-100:, -100:]
    overlay = draw_overlay(detector(None, source_frame.thermal), None)
    assert compute_mean_absolute_error(overlay[corner], source_frame.thermal[corner][..., None]) < 3


def test_frame_smaller_than_the_captions_keeps_its_size(detector, source_frame):
    small_rgb = source_frame.rgb[::30, ::30]
    assert draw_overlay(detector(small_rgb, None), None).shape == small_rgb.shape
