"""The unoptimized baselines: PyTorch eager mode, or an ONNX export without any fusion."""

from functools import partial

from rasod_ros.benchmark.results import BenchmarkCase
from rasod_ros.imaging.types import Image, get_image_size
from rasod_ros.imaging.warping import NetworkInput
from rasod_ros.network.export import InferenceWrapper
from rasod_ros.runtime.backends.cuda.gpu import require_gpu
from rasod_ros.runtime.backends.openvino import compile_graph, get_cpu_name
from rasod_ros.runtime.eager import run_eager
from rasod_ros.runtime.model import resolve_model_info
from rasod_ros.runtime.model_file import ModelFile
from rasod_ros.runtime.model_loader import load_model
from rasod_ros.runtime.onnx_passes.targets import set_input_size
from rasod_ros.runtime.raw_output import InferenceFunction
from rasod_ros.runtime.result import Result


class BaselineDetector:
    """An unoptimized counterpart of `Detector` for a `case` whose `baseline_device` is set."""

    def __init__(self, case: BenchmarkCase) -> None:
        self.run_network: InferenceFunction
        if case.backend == "torch":
            checkpoint = ModelFile(case.model).checkpoint
            module = InferenceWrapper(checkpoint.network).to(case.baseline_device)
            self.run_network, self._info = partial(run_eager, module), checkpoint.info
        else:
            model = load_model(case.model)
            graph = set_input_size(model.graph, case.input_size)
            self.run_network, self._info = compile_graph(graph, case.precision), model.info
        self._info = resolve_model_info(self._info, case.input_size)
        self.preprocessing = self._info.preprocessing
        self.device = get_cpu_name() if case.baseline_device == "cpu" else require_gpu().name

    def __call__(self, rgb: Image, thermal: Image) -> Result:
        """Resize the 8-bit images `rgb` and `thermal`, and run the network on them."""
        images = self.preprocessing.resize_image(rgb), self.preprocessing.resize_image(thermal)
        raw_output = self.run_network(*images)
        return Result(raw_output, NetworkInput(*images), get_image_size(rgb), self._info)
