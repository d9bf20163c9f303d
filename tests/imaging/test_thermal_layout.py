import cv2
import numpy as np
import pytest

from rasod_ros.imaging.thermal_layout import ThermalCropper


def make_counts(source_frame, size):
    return 18500 + 5 * cv2.resize(source_frame.thermal, size).astype(np.uint16)


def make_double_height_frame(source_frame):
    luma = cv2.resize(source_frame.thermal, (256, 192))
    return luma, np.vstack([luma + np.uint16(128 << 8), make_counts(source_frame, (256, 192))])


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("is_header", [True, False])
@pytest.mark.parametrize(("size", "row_count"), [((640, 512), 2), ((160, 120), 2), ((80, 60), 3)])
def test_telemetry_rows_are_cropped_at_their_end(source_frame, size, row_count, is_header, dtype):
    image = make_counts(source_frame, size)
    image = image if dtype == "u2" else cv2.resize(source_frame.thermal, size)
    telemetry = np.zeros((row_count, size[0]), dtype)
    telemetry[0, :40:2] = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, 20)
    frame = np.vstack([telemetry, image] if is_header else [image, telemetry])
    cropper = ThermalCropper()
    assert np.array_equal(cropper(frame).pixels, image)
    assert cropper(np.zeros_like(frame)).pixels.shape == image.shape


@pytest.mark.parametrize("min_crop_rows", [(0, 0), (0, 192)])
def test_double_height_frame_is_split_into_luma_and_temperatures(source_frame, min_crop_rows):
    luma, frame = make_double_height_frame(source_frame)
    planes = ThermalCropper(min_crop_rows)(frame)
    assert np.array_equal(planes.pixels, luma)
    assert np.array_equal(planes.radiometric, frame[192:])
    assert planes.kelvin_per_count == 1 / 64


@pytest.mark.parametrize("conversion", [cv2.COLOR_YUV2RGB_YUY2, cv2.COLOR_YUV2GRAY_YUY2])
def test_double_height_frame_converted_by_the_driver_is_cropped(source_frame, conversion):
    yuyv = make_double_height_frame(source_frame)[1].view(np.uint8).reshape(384, 256, 2)
    planes = ThermalCropper()(cv2.cvtColor(yuyv, conversion))
    assert planes.crop_rows == (0, 192)
    assert planes.radiometric is None


@pytest.mark.parametrize("size", [(256, 384), (640, 514)])
def test_plain_image_of_a_known_size_is_not_cropped(source_frame, size):
    for image in (make_counts(source_frame, size), cv2.resize(source_frame.thermal, size)):
        assert ThermalCropper()(image).crop_rows == (0, 0)
