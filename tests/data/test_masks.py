import cv2
import numpy as np
import pytest

from rasod_ros.data.images import read_mask
from tests.helpers.images import compute_iou, write_image


def draw_labels(values, dtype=np.uint8):
    labels = np.zeros((96, 192), np.uint8)
    for index in range(len(values)):
        cv2.circle(labels, (30 + 60 * index, 45), 22, index + 1, -1)
    return np.array([np.zeros_like(values[0]), *values], dtype)[labels], labels > 0


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([1, 2, 3], np.uint8),
        ([1, 2, 255], np.uint8),
        ([38, 75, 113], np.uint8),
        ([85, 170, 255], np.uint8),
        ([1, 300, 26001], np.uint16),
        ([(64, 0, 128), (64, 64, 0), (0, 128, 192)], np.uint8),
    ],
)
def test_every_nonzero_label_is_foreground(tmp_path, values, dtype):
    image, expected = draw_labels(values, dtype)
    assert np.array_equal(read_mask(write_image(tmp_path / "mask.png", image)), expected)


@pytest.mark.parametrize(("values", "min_iou"), [([1, 2, 3], 0.9), ([85, 170, 255], 0.97)])
def test_jpeg_labels_are_foreground_without_their_noise(tmp_path, values, min_iou):
    image, expected = draw_labels(values)
    assert compute_iou(read_mask(write_image(tmp_path / "mask.jpg", image)), expected) > min_iou


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_two_level_masks_keep_the_threshold_of_the_benchmarks(tmp_path, suffix):
    binary = draw_labels([255, 255, 255])[0]
    # At quality 70, JPEG decodes a black background as 1.
    jpeg = cv2.imdecode(cv2.imencode(".jpg", binary, [cv2.IMWRITE_JPEG_QUALITY, 70])[1], 0)
    antialiased = cv2.resize(binary, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    for image in (jpeg, antialiased, cv2.GaussianBlur(binary, (0, 0), 3), binary.clip(6, 254)):
        path = write_image(tmp_path / f"mask{suffix}", image)
        decoded = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        assert np.array_equal(read_mask(path), decoded > int(decoded.max()) * 128 / 255)


def test_empty_jpeg_mask_with_an_offset_has_no_foreground(tmp_path):
    path = tmp_path / "mask.jpg"
    cv2.imwrite(str(path), np.zeros((32, 32), np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 70])
    assert not read_mask(path).any()
