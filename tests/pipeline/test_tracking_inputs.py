"""The time and the thermal ignore mask that the pipeline derives for tracking."""

import cv2
import numpy as np
import pytest

from rasod_ros.imaging.alignment import Alignment
from rasod_ros.imaging.normalization import ThermalNormalizer
from rasod_ros.parameters import Parameters
from rasod_ros.pipeline.stream_clock import StreamClock
from rasod_ros.sensors.frames import FramePair, Header


@pytest.mark.parametrize(
    ("stamp_seconds", "has_rgb", "expected_seconds"),
    [(100.5, True, 0.5), (100, True, 0.1), (7, True, 0.1), (900, True, 0.1), (101, False, 0.1)],
)
def test_stream_time_follows_the_stamps_only_while_they_are_usable(
    stamp_seconds, has_rgb, expected_seconds
):
    clock, frame = StreamClock(), object()
    clock.advance_time(FramePair(frame, frame, Header(100 * 10**9, ""), None, 5.0))
    header = Header(round(stamp_seconds * 1e9), "")
    pair = FramePair(frame if has_rgb else None, frame, header, None, 5.1)
    assert clock.advance_time(pair) == pytest.approx(expected_seconds)


def test_ignore_mask_reaches_the_thermal_range_through_the_alignment(tmp_path):
    # Thermal is mounted upside down, so the robot's warm body is in its top rows.
    mask = np.zeros((120, 160), np.uint8)
    mask[80:] = 255
    cv2.imwrite(str(tmp_path / "body.png"), mask)
    rotation = np.array([[-1, 0, 159], [0, -1, 119], [0, 0, 1.0]])
    alignment = Alignment.from_matrix(rotation, (160, 120), (160, 120), undistorted=False)
    alignment.save(tmp_path / "alignment.yaml")
    counts = np.tile(np.arange(29000, 29320, 2, dtype=np.uint16), (120, 1))
    counts[:40] += 3000
    parameters = Parameters(
        ignore_mask=str(tmp_path / "body.png"), alignment=str(tmp_path / "alignment.yaml")
    )
    assert np.ptp(ThermalNormalizer()(counts)[100]) < 40
    assert np.ptp(ThermalNormalizer.from_parameters(parameters)(counts)[100]) > 240
