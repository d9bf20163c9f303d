"""Enumeration of the cases that this machine can run, and creation of their model files."""

import logging
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from msgspec.structs import replace

from rasod_ros.benchmark.config import BenchmarkConfig
from rasod_ros.benchmark.frames import ImagePair
from rasod_ros.benchmark.results import BASELINE_NAME, BenchmarkCase
from rasod_ros.errors import format_install_command
from rasod_ros.imaging.warping import NetworkInput
from rasod_ros.runtime.backends.cuda.gpu import find_gpu
from rasod_ros.runtime.backends.openvino import get_cpu_precisions
from rasod_ros.runtime.backends.tensorrt.backend import TENSORRT_PRECISIONS
from rasod_ros.runtime.int8_calibration import calibrate_int8
from rasod_ros.runtime.model import Model
from rasod_ros.runtime.model_file import ModelFile
from rasod_ros.runtime.model_loader import load_model

logger = logging.getLogger(__name__)

# Taken from the end of the image pairs, because the saliency error is measured on the first ones.
_CALIBRATION_PAIR_COUNT = 4


@dataclass(frozen=True)
class CaseFactory:
    """Creates the cases of `config`. Generated models are written to `temporary_directory`."""

    config: BenchmarkConfig
    temporary_directory: Path
    image_pairs: list[ImagePair]
    """The images for int8 calibration."""

    def create_model_cases(self) -> list[BenchmarkCase]:
        """Return the cases of the configured model, followed by those at the fast input size.

        Raises:
            ModelError: The model is missing or invalid.
        """
        parameters, fast_input_size = self.config.parameters, self.config.fast_input_size
        model_file = ModelFile(parameters.model)
        name = model_file.path.stem
        if model_file.is_engine:
            input_size = load_model(model_file).info.preprocessing.size
            return [BenchmarkCase(name, str(model_file.path), "tensorrt", "auto", input_size)]
        cases = self._create_backend_cases(name, parameters.model, parameters.input_size)
        return cases + [
            replace(case, input_size=fast_input_size)
            for case in cases
            if case.precision == "int8" and 0 < fast_input_size < case.input_size
        ]

    def create_released_cases(self) -> list[BenchmarkCase]:
        """Return the cases of the authors' network, baseline first, or none without torch."""
        if not _is_torch_installed():
            logger.warning(
                "the baseline needs torch; in the checkout, run: %s",
                format_install_command("torch"),
            )
            return []
        from rasod_ros.network.checkpoint import Checkpoint
        from rasod_ros.network.export import export_onnx
        from rasod_ros.network.released_checkpoint import RELEASED_MODEL_INFO
        from rasod_ros.network.seeded import make_seeded_network

        logger.info("exporting the released network")
        weights_path = self.config.released_weights_path
        if weights_path is None:
            # Latency does not depend on the values of the weights.
            weights_path = self.temporary_directory / "seeded.safetensors"
            network = make_seeded_network(RELEASED_MODEL_INFO.architecture)
            Checkpoint(network, RELEASED_MODEL_INFO).save(weights_path)
        checkpoint = ModelFile(weights_path).checkpoint
        onnx_path = self.temporary_directory / "plain.onnx"
        onnx_path.write_bytes(export_onnx(checkpoint.network, checkpoint.info))
        input_size, cpu_precision = checkpoint.info.preprocessing.size, get_cpu_precisions()[0]
        baseline = BenchmarkCase(
            BASELINE_NAME, str(weights_path), "torch", "fp32", input_size, "cpu"
        )
        cases = [
            baseline,
            BenchmarkCase(
                "plain export", str(onnx_path), "openvino", cpu_precision, input_size, "cpu"
            ),
        ]
        if _is_torch_cuda_available():
            cases.append(replace(baseline, name="eager", baseline_device="cuda"))
        return cases + self._create_backend_cases("released", str(weights_path), input_size)

    def _create_backend_cases(
        self, name: str, model_path: str, requested_input_size: int
    ) -> list[BenchmarkCase]:
        """Return a case for each requested backend and precision that can run `model_path`."""
        model, parameters = load_model(ModelFile(model_path)), self.config.parameters
        input_size = model.get_preprocessing(requested_input_size).size
        has_checkpoint = model.file.is_bundled or model.file.path.suffix.lower() != ".onnx"
        cases = [
            BenchmarkCase(name, model_path, backend, precision, input_size)
            for backend, precision in _list_backend_precisions()
            if parameters.backend in ("auto", backend)
            and parameters.precision in ("auto", precision)
            and (backend != "torch" or has_checkpoint)
        ]
        if model.has_int8_ranges or all(case.precision != "int8" for case in cases):
            return cases
        int8_path = str(self._write_int8_model(name, model, input_size))
        return [
            replace(case, model=int8_path) if case.precision == "int8" else case for case in cases
        ]

    def _write_int8_model(self, name: str, model: Model, input_size: int) -> Path:
        logger.info("calibrating %s for int8", name)
        resize_image = model.get_preprocessing(input_size).resize_image
        inputs = [
            NetworkInput(resize_image(rgb), resize_image(thermal))
            for rgb, thermal in self.image_pairs[-_CALIBRATION_PAIR_COUNT:]
        ]
        output_path = self.temporary_directory / f"{name}.int8.onnx"
        output_path.write_bytes(calibrate_int8(model, input_size, inputs).graph)
        return output_path


def _list_backend_precisions() -> list[tuple[str, str]]:
    """Return each (backend, precision) that the hardware supports, starting with an fp32 one."""
    cpu_precisions = sorted(get_cpu_precisions(), key=lambda precision: precision != "fp32")
    supported = [("openvino", precision) for precision in cpu_precisions]
    if _is_torch_cuda_available():
        supported += [("torch", precision) for precision in ("fp32", "fp16", "bf16")]
    elif _is_torch_installed():
        supported += [
            ("torch", precision) for precision in cpu_precisions if precision in ("fp32", "bf16")
        ]
    if find_gpu():
        supported += [("tensorrt", precision) for precision in TENSORRT_PRECISIONS]
    return supported


def _is_torch_installed() -> bool:
    return all(map(find_spec, ("torch", "timm")))


def _is_torch_cuda_available() -> bool:
    if not (find_gpu() and _is_torch_installed()):
        return False
    import torch

    return torch.cuda.is_available()
