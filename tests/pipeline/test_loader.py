import copy
import dataclasses
import threading
import time

import pytest

from rasod_ros import Detector
from rasod_ros.parameters import Parameters
from rasod_ros.pipeline.loader import DetectorLoader, LoaderState
from rasod_ros.sensors.status import DiagnosticLevel


def wait_for_status(loader, state, substring=""):
    deadline = time.monotonic() + 60
    while (status := loader.get_status()).state is not state or substring not in status.message:
        assert time.monotonic() < deadline, status
        time.sleep(0.01)
    return status


@pytest.mark.parametrize("backend", ["auto", "tensorrt"])
def test_engine_build_reports_progress_and_only_auto_uses_cpu_fallback(
    monkeypatch, detector, backend
):
    build_finished, final_detector = threading.Event(), copy.copy(detector)

    def load_detector(parameters, *, before_build=None):
        if parameters.backend == "openvino":
            return detector
        before_build()
        build_finished.wait()
        return final_detector

    monkeypatch.setattr(Detector, "from_parameters", load_detector)
    monkeypatch.setattr("rasod_ros.pipeline.loader._PROGRESS_INTERVAL_SECONDS", 1)
    loader = DetectorLoader(Parameters(backend=backend))
    status = wait_for_status(loader, LoaderState.BUILDING_ENGINE, "s so far")
    assert status.message.startswith("building a TensorRT engine")
    assert status.level == (DiagnosticLevel.WARN if backend == "auto" else DiagnosticLevel.STALE)
    assert loader.detector is (detector if backend == "auto" else None)
    build_finished.set()
    assert wait_for_status(loader, LoaderState.READY).message == str(final_detector.selection)
    assert loader.detector is final_detector


@pytest.mark.parametrize("builds_engine", [False, True])
def test_cancelled_loaders_do_not_accumulate(monkeypatch, detector, builds_engine):
    started, released, loaded_models = threading.Event(), threading.Event(), []

    def load_detector(parameters, *, before_build):
        if builds_engine:
            before_build()
        loaded_models.append(parameters.model)
        started.set()
        released.wait()
        return detector

    monkeypatch.setattr(Detector, "from_parameters", load_detector)
    for index in range(10):
        loader = DetectorLoader(Parameters(backend="tensorrt", model=str(index)))
        assert started.wait(60)
        loader.cancel()
    last_loader = DetectorLoader(Parameters(backend="tensorrt", model="last"))
    released.set()
    wait_for_status(last_loader, LoaderState.READY)
    assert loaded_models == ["0", "last"]


def test_backend_fallback_is_a_warning_with_the_reason(monkeypatch, detector):
    fallback_detector = copy.copy(detector)
    fallback_detector.selection = dataclasses.replace(
        detector.selection, reason="tensorrt: absent", fell_back=True
    )
    monkeypatch.setattr(Detector, "from_parameters", lambda *_, **__: fallback_detector)
    status = wait_for_status(DetectorLoader(Parameters()), LoaderState.READY)
    assert status.level == DiagnosticLevel.WARN
    assert "tensorrt: absent" in status.message


def test_missing_model_is_an_error_with_its_path(tmp_path):
    loader = DetectorLoader(Parameters(model=str(tmp_path / "missing.onnx")))
    status = wait_for_status(loader, LoaderState.FAILED)
    assert status.level == DiagnosticLevel.ERROR
    assert "missing.onnx" in status.message
