"""Engine caching, verification and fallback, with the build and the GPU replaced by a fake."""

from unittest import mock

import pytest

pytest.importorskip("cuda.bindings")
pytest.importorskip("tensorrt_rtx")

from rasod_ros import Detector
from rasod_ros.errors import BackendError
from rasod_ros.runtime.backends import factory, openvino
from rasod_ros.runtime.backends.cuda.gpu import GpuInfo
from rasod_ros.runtime.backends.tensorrt import backend
from rasod_ros.runtime.backends.tensorrt.library import import_tensorrt
from rasod_ros.runtime.model_loader import load_model

INPUT_SIZE = 64


class FakeTensorRt:
    """Builds `next_engine`, and runs any of `loadable_engines` as the CPU `network`."""

    def __init__(self, network):
        self.network, self.gpu, self.build_count = network, GpuInfo("Orin", (8, 7)), 0
        self.next_engine, self.loadable_engines = b"correct", {b"correct", b"incorrect"}

    def build_engine(self, graph):
        self.build_count += 1
        return self.next_engine

    def create_session(self, engine, preprocessing):
        if engine not in self.loadable_engines:
            raise BackendError("TensorRT cannot load the engine")
        if engine == b"incorrect":
            return lambda rgb, thermal: self.network(rgb[::-1], thermal[::-1])
        return self.network


def create_detector(backend_name="tensorrt", precision="auto", **options):
    return Detector(None, backend_name, precision, INPUT_SIZE, **options)


@pytest.fixture(scope="module")
def network():
    return openvino.load_network(load_model(), INPUT_SIZE, "fp32")


@pytest.fixture
def fake_tensorrt(network, monkeypatch, empty_cache_directory):
    fake = FakeTensorRt(network)
    monkeypatch.setattr(factory, "find_gpu", lambda: fake.gpu)
    monkeypatch.setattr(backend, "require_gpu", lambda: fake.gpu)
    monkeypatch.setattr(backend, "build_engine", fake.build_engine)
    monkeypatch.setattr(backend, "_create_session", fake.create_session)
    monkeypatch.setattr(backend, "make_tensorrt_graph", lambda *_: b"")
    monkeypatch.setattr(openvino, "load_network", lambda *_: network)
    return fake


def test_auto_selects_tensorrt_fp16_and_calls_before_build_once(fake_tensorrt):
    before_build = mock.Mock()
    for _ in range(2):
        selection = create_detector("auto", before_build=before_build).selection
        assert str(selection) == "tensorrt fp16 on Orin (the fastest)"
    assert fake_tensorrt.build_count == before_build.call_count == 1


def test_cache_key_includes_gpu_version_and_precision(fake_tensorrt, monkeypatch):
    create_detector()
    fake_tensorrt.gpu = GpuInfo("RTX 4060", (8, 9))
    create_detector()
    monkeypatch.setattr(import_tensorrt(), "__version__", "99.0", raising=False)
    create_detector()
    create_detector(precision="fp32")
    assert fake_tensorrt.build_count == 4


def test_cache_key_includes_model_and_input_size(fake_tensorrt):
    model = load_model()
    cases = ((model, 64), (model, 96), (model.with_metadata(note="modified"), 64))
    entries = [backend.get_engine_cache_entry(*case, "fp16", fake_tensorrt.gpu) for case in cases]
    assert len({entry.path for entry in entries}) == 3


def test_unloadable_cached_engine_is_rebuilt(fake_tensorrt):
    create_detector()
    fake_tensorrt.next_engine, fake_tensorrt.loadable_engines = b"newer", {b"newer"}
    create_detector()
    create_detector()
    assert fake_tensorrt.build_count == 2


def test_incorrect_engine_is_rejected_and_not_cached(fake_tensorrt, empty_cache_directory):
    fake_tensorrt.next_engine = b"incorrect"
    with pytest.raises(BackendError, match="engine in fp16 deviates from the model's reference"):
        create_detector()
    assert not list(empty_cache_directory.glob("engine-*"))


@pytest.mark.parametrize(
    ("build_result", "expected_reason"),
    [
        (b"incorrect", "tensorrt: the TensorRT engine in fp16 deviates"),
        (TypeError("native\nfailure"), "tensorrt: native failure"),
    ],
)
def test_auto_falls_back_and_reports_the_cause(
    fake_tensorrt, monkeypatch, source_frame, build_result, expected_reason
):
    monkeypatch.setattr(backend, "build_engine", mock.Mock(side_effect=[build_result]))
    detector = create_detector("auto")
    assert detector.selection.fell_back
    assert detector.selection.backend.name != "tensorrt"
    assert expected_reason in detector.selection.reason
    assert detector(source_frame.rgb, source_frame.thermal).objects
