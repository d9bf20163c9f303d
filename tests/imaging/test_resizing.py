import cv2
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from rasod_ros.imaging.resizing import Preprocessing


@settings(max_examples=60)
@given(st.sampled_from(["supersampled", "pillow"]), st.integers(1, 400), st.integers(1, 400))
def test_filter_taps_reproduce_resize_image(resampling, height, width):
    preprocessing = Preprocessing(64, resampling)
    image = np.random.default_rng(0).integers(0, 256, (height, width), np.uint8)
    filtered = image
    for source_length in image.shape:
        indices, weights = preprocessing.compute_filter_taps(source_length)
        filtered = np.einsum("st,stw->ws", weights, filtered[indices])
    if image.shape != (64, 64):
        assert np.abs(filtered - preprocessing.resize_image(image)).max() < 1.5


def test_resize_image_reduces_aliasing():
    stripes = np.tile(np.array([0, 255], np.uint8), (480, 320))
    assert Preprocessing().resize_image(stripes).std() < 0.5 * cv2.resize(stripes, (256, 256)).std()
