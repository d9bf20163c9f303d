import cv2
import numpy as np
import pytest

from rasod_ros.runtime.probability import (
    compute_mask,
    compute_probability,
    compute_uint8_probability,
)
from rasod_ros.runtime.result import convert_to_uint8

SIZES = [(1920, 1080), (640, 480), (193, 2601), (31300, 16), (31, 16200), (1, 1)]


def iter_logit_maps():
    rng = np.random.default_rng(0)
    yield cv2.GaussianBlur(rng.normal(-12, 80, (32, 32)), (0, 0), 2).astype(np.float32)
    for value in (-30, 0.3, 30):
        yield np.full((32, 32), value, np.float32)
    for row, column in ((0, 0), (31, 31), (13, 8)):
        logits = np.full((32, 32), -6.3, np.float32)
        logits[row, column] = 80
        yield logits


@pytest.mark.parametrize("size", SIZES)
def test_uint8_map_and_mask_equal_those_of_the_float_map(size):
    for logits in iter_logit_maps():
        probability = compute_probability(logits, size)
        difference = cv2.absdiff(
            compute_uint8_probability(logits, size), convert_to_uint8(probability)
        )
        assert difference.max() <= 1
        assert difference.mean() < 1e-3
        for threshold in (0.01, 0.5, 0.99):
            is_different = compute_mask(logits, size, threshold) != (probability > threshold) * 255
            assert np.all(np.abs(probability[is_different] - threshold) < 1e-4)
