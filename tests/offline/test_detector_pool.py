import numpy as np

from rasod_ros import Detector
from rasod_ros.data.factory import open_source
from rasod_ros.offline.detector_pool import DetectorPool
from rasod_ros.offline.runner import OfflineRunner
from rasod_ros.parameters import Parameters
from tests.helpers.bags import make_scene_messages, write_bag


def test_two_instances_share_the_frames_and_match_one_instance(tmp_path, monkeypatch):
    messages = make_scene_messages(30, get_thermal_index=lambda index: index if index < 9 else None)
    source = open_source(write_bag(tmp_path / "run", messages))
    parameters = Parameters(backend="openvino", input_size=64, reliability_warn=0)
    used_detectors, original_call = set(), Detector.detect_normalized

    def record_call(detector, *args, **kwargs):
        used_detectors.add(detector)
        return original_call(detector, *args, **kwargs)

    monkeypatch.setattr(Detector, "detect_normalized", record_call)
    monkeypatch.setattr("rasod_ros.offline.detector_pool.get_cpu_count", lambda: 2)
    detector_pool = DetectorPool(parameters)
    expected_frames = list(OfflineRunner(source, detector_pool))
    assert len(used_detectors) == 1

    detector_pool.reserve_instances(10_000)
    actual_frames = list(OfflineRunner(source, detector_pool))
    assert len(used_detectors) == 2
    for actual, expected in zip(actual_frames, expected_frames, strict=True):
        assert np.array_equal(actual.output.result.saliency, expected.output.result.saliency)
        assert actual.output.camera_statuses == expected.output.camera_statuses
        assert actual.tracking == expected.tracking
