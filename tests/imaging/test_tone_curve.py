import cv2
import numpy as np
import pytest

from rasod_ros.imaging.thermal_range import ToneCurve


@pytest.mark.parametrize(("low", "span"), [(-10.5, 300), (6743.3, 32), (65480.7, 32), (90, 60000)])
def test_uint16_maps_as_float_does_over_its_whole_range(low, span):
    counts = np.arange(2**16, dtype=np.uint16).reshape(256, 256)
    curve = ToneCurve(low, low + span, span, 0.0)
    assert cv2.absdiff(curve.map_image(counts), curve.map_image(counts.astype("f4"))).max() <= 1
