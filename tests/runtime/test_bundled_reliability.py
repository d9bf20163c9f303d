"""The bundled weights report low reliability for a failed camera, and only for that camera."""

import cv2
import numpy as np
import pytest
from skimage import data

from rasod_ros.data.degradations import DEGRADATIONS, add_noise
from rasod_ros.parameters import Parameters

ALARM_THRESHOLD = Parameters().reliability_warn
# An active alarm is cleared above this reliability.
RECOVERY_THRESHOLD = ALARM_THRESHOLD + Parameters().reliability_hysteresis
SAMPLE_IMAGE_NAMES = ("astronaut", "chelsea", "coffee")


def test_healthy_synthetic_scene_raises_no_alarm(detector, scene):
    for index in range(0, len(scene), 15):
        reliability = detector(scene[index].rgb, scene[index].thermal).reliability
        assert min(reliability.rgb, reliability.thermal) > RECOVERY_THRESHOLD, index


@pytest.mark.parametrize("name", DEGRADATIONS)
def test_degradation_raises_an_alarm_only_for_its_camera(detector, source_frame, name):
    degradation, rng = DEGRADATIONS[name], np.random.default_rng(0)
    images = {"rgb": source_frame.rgb, "thermal": source_frame.thermal}
    images[degradation.camera] = degradation.apply(images[degradation.camera], rng, 1)
    reliability = detector(**images).reliability
    for camera in images:
        if camera == degradation.camera:
            assert getattr(reliability, camera) < ALARM_THRESHOLD
        else:
            assert getattr(reliability, camera) > RECOVERY_THRESHOLD


@pytest.mark.parametrize("name", SAMPLE_IMAGE_NAMES)
def test_low_contrast_image_raises_no_alarm(detector, name):
    image = getattr(data, name)()
    low_contrast_image = cv2.convertScaleAbs(image, alpha=0.6, beta=0.4 * image.mean())
    assert detector(low_contrast_image, None).reliability.rgb > RECOVERY_THRESHOLD


@pytest.mark.parametrize("name", SAMPLE_IMAGE_NAMES)
def test_overexposed_image_raises_an_alarm(detector, name):
    overexposed_image = cv2.convertScaleAbs(getattr(data, name)(), alpha=4, beta=40)
    assert detector(overexposed_image, None).reliability.rgb < ALARM_THRESHOLD


@pytest.mark.parametrize("size", [(80, 60), (160, 120), (640, 480)])
def test_uniform_thermal_noise_raises_an_alarm_at_any_resolution(detector, source_frame, size):
    noise = np.random.default_rng(0).integers(0, 256, size[::-1], np.uint8)
    assert detector(source_frame.rgb, noise).reliability.thermal < ALARM_THRESHOLD


@pytest.mark.parametrize("size", [(160, 120), (640, 480)])
def test_typical_thermal_sensor_noise_raises_no_alarm(detector, source_frame, size):
    noisy_thermal = add_noise(cv2.resize(source_frame.thermal, size), 4, np.random.default_rng(0))
    assert detector(source_frame.rgb, noisy_thermal).reliability.thermal > RECOVERY_THRESHOLD
