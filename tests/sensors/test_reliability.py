import numpy as np
import pytest

from rasod_ros.data.degradations import DEGRADATIONS
from rasod_ros.imaging.resizing import Preprocessing
from rasod_ros.parameters import Parameters
from rasod_ros.sensors.degradation import classify_degradation
from rasod_ros.sensors.reliability import ReliabilityMonitor


def compute_alarm_states(reliabilities):
    """Return whether the monitor reports degradation after each value, at 30 Hz."""
    monitor, alarm_states = ReliabilityMonitor(), []
    image = np.zeros((8, 8, 3), np.uint8)
    for index, reliability in enumerate(reliabilities):
        monitor.update_reliability(reliability, image, index / 30, Parameters())
        alarm_states.append(bool(monitor.degradation_label))
    return alarm_states


def test_short_reliability_drop_is_debounced():
    assert not any(compute_alarm_states([0.9] * 5 + [0.1] * 4 + [0.9] * 5))


def test_alarm_clears_only_above_hysteresis_margin():
    alarm_states = compute_alarm_states([0.9] * 5 + [0.45] * 15 + [0.55] * 30 + [0.65] * 15)
    assert all(alarm_states[15:50])
    assert not alarm_states[-1]


@pytest.mark.parametrize(
    ("degradation_name", "expected_label"),
    [
        ("low-light", "dark"),
        ("noise", "noisy"),
        ("blur", "blurred"),
        ("contrast", "contrast"),
        ("hot-block", "patches"),
    ],
)
def test_each_degradation_is_classified(source_frame, degradation_name, expected_label):
    degradation = DEGRADATIONS[degradation_name]
    image = getattr(source_frame, degradation.camera)
    degraded = degradation.apply(image, np.random.default_rng(2), 1)
    assert expected_label in classify_degradation(Preprocessing().resize_image(degraded))
