"""The Python API: saliency, uncertainty and camera reliability from an RGB-thermal image pair."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from rasod_ros.errors import BackendError, FrameError
from rasod_ros.imaging.alignment import Alignment
from rasod_ros.imaging.camera_model import CameraModels
from rasod_ros.imaging.normalization import ThermalNormalizer, normalize_rgb
from rasod_ros.imaging.types import Image, Size, get_image_size
from rasod_ros.imaging.warping import InputWarper, NetworkInput
from rasod_ros.parameters import Parameters, load_parameters
from rasod_ros.runtime.backends.cuda.gpu import select_gpu
from rasod_ros.runtime.backends.factory import BackendFactory
from rasod_ros.runtime.model_file import PathLike
from rasod_ros.runtime.raw_output import RawOutput
from rasod_ros.runtime.result import Result

logger = logging.getLogger(__name__)

# Below this reliability, a thermal image that covers part of the RGB frame is evaluated again.
_THERMAL_RECHECK_THRESHOLD = 0.8


class Detector:
    """Salient object detection on image pairs. Calls are stateless and thread-safe.

    Args:
        model: A .onnx, .engine, .safetensors or .pth file. None or `lite`: the bundled model.
        backend: `auto`, `tensorrt`, `torch` or `openvino`.
        precision: `auto`, `fp32`, `fp16`, `bf16` or `int8`.
        input_size: The network's input in pixels a side. None selects the model's native size.
        alignment: A file written by `rasod align`. None means that the images are registered.
        cpu_threads: The maximum number of threads of a CPU backend. 0 is one for each core.
        gpu_id: The index of the CUDA device, among those that `CUDA_VISIBLE_DEVICES` exposes.
        before_build: Called before a TensorRT engine is built, which can take minutes.

    Raises:
        SettingsError: An argument or the alignment file is invalid.
        ModelError: The model file is missing or corrupt.
        BackendError: `backend` cannot run the model at `precision`.
        MissingExtraError: `backend` or `model` needs a package that is not installed.
    """

    def __init__(
        self,
        model: PathLike | None = None,
        backend: str = "auto",
        precision: str = "auto",
        input_size: int | None = None,
        *,
        alignment: PathLike | None = None,
        cpu_threads: int = 0,
        gpu_id: int = 0,
        before_build: Callable[[], None] = lambda: None,
    ) -> None:
        load_parameters(
            cpu_threads=cpu_threads, gpu_id=gpu_id, backend=backend, precision=precision
        )
        self._alignment = Alignment.load(alignment) if alignment else None
        with select_gpu(0 if backend == "openvino" else gpu_id):
            factory = BackendFactory(
                model, backend, precision, input_size, before_build, cpu_threads
            )
            self.selection = factory.select_backend()
        self.model = factory.model_file
        self.info, self.preprocessing = factory.info, factory.preprocessing
        self._warper = InputWarper(self.preprocessing, self._alignment)
        self._blank_rgb = np.zeros((self.preprocessing.size, self.preprocessing.size, 3), np.uint8)
        self._blank_thermal = self._blank_rgb[..., 0]
        self._make_thermal_normalizer: Callable[[], ThermalNormalizer] = ThermalNormalizer
        self._lock = threading.Lock()
        # Warm up: the first inference is slow in every runtime.
        self.selection.backend(self._blank_rgb, self._blank_thermal)
        logger.info("%s runs with %s", self.model.path.name, self.selection)

    @classmethod
    def from_parameters(
        cls, parameters: Parameters, *, before_build: Callable[[], None] = lambda: None
    ) -> "Detector":
        """Create a detector with the model, thermal palette, crop and alignment of `parameters`."""
        detector = cls(
            parameters.model,
            parameters.backend,
            parameters.precision,
            parameters.input_size,
            alignment=parameters.alignment,
            cpu_threads=parameters.cpu_threads,
            gpu_id=parameters.gpu_id,
            before_build=before_build,
        )
        detector._make_thermal_normalizer = partial(ThermalNormalizer.from_parameters, parameters)
        return detector

    def __call__(
        self,
        rgb: Image | None,
        thermal: Image | None,
        *,
        size: Size | None = None,
        lenses: CameraModels | None = None,
        alignment: Alignment | None = None,
    ) -> Result:
        """Run the network on one image pair, of which either image may be None.

        Args:
            rgb: H×W×3 uint8, in RGB order.
            thermal: Grayscale, false color, uint16 or float, of any size.
            size: The RGB frame's (width, height) in pixels; read only if `rgb` is None.
            lenses: The camera models with which the images are undistorted.
            alignment: Replaces the constructor's alignment for this call.

        Raises:
            FrameError: Both images are None, or one has an unsupported shape or dtype.
            BackendError: Inference failed, or its output is not finite.
        """
        rgb = None if rgb is None else normalize_rgb(rgb)
        thermal = None if thermal is None else self._make_thermal_normalizer()(thermal)
        return self.detect_normalized(rgb, thermal, size=size, lenses=lenses, alignment=alignment)

    def detect_normalized(
        self,
        rgb: Image | None,
        thermal: Image | None,
        *,
        size: Size | None = None,
        lenses: CameraModels | None = None,
        alignment: Alignment | None = None,
    ) -> Result:
        """Run `__call__` on uint8 `rgb` and `thermal` with the palette and crop already applied."""
        if rgb is not None:
            size = get_image_size(rgb)
        elif thermal is None:
            raise FrameError("both images are None; pass at least one of rgb and thermal")
        raw_output, inputs = self._run_backend(
            rgb, thermal, size, lenses or CameraModels(), alignment or self._alignment
        )
        self._check_finite(raw_output)
        result = Result(raw_output, inputs, size or get_image_size(thermal), self.info)
        if inputs.coverage is not None and result.reliability.thermal < _THERMAL_RECHECK_THRESHOLD:
            # The fill outside a narrow field of view can resemble a fault. A thermal-only
            # inference has no fill.
            thermal_reliability = self.detect_normalized(None, thermal).reliability.thermal
            result.reliability = replace(result.reliability, thermal=thermal_reliability)
        return result

    def _run_backend(
        self,
        rgb: Image | None,
        thermal: Image | None,
        rgb_size: Size | None,
        camera_models: CameraModels,
        alignment: Alignment | None,
    ) -> tuple[RawOutput, NetworkInput]:
        """Warp the images and run inference. A GPU backend resizes those that need no warp."""
        backend = self.selection.backend
        thermal_needs_warp = camera_models.thermal or alignment
        unwarped_rgb = rgb if backend.supports_resizing and not camera_models.rgb else None
        unwarped_thermal = thermal if backend.supports_resizing and not thermal_needs_warp else None
        inputs = self._warper(
            rgb if unwarped_rgb is None else None,
            thermal if unwarped_thermal is None else None,
            rgb_size,
            camera_models,
            alignment,
        )
        with self._lock:
            start_seconds = time.perf_counter()
            raw_output = backend(
                _get_first_image(unwarped_rgb, inputs.rgb, self._blank_rgb),
                _get_first_image(unwarped_thermal, inputs.thermal, self._blank_thermal),
            )
        raw_output = raw_output._replace(duration_seconds=time.perf_counter() - start_seconds)
        if raw_output.resized_images:
            inputs = replace(
                inputs,
                rgb=None if rgb is None else raw_output.resized_images[0],
                thermal=None if thermal is None else raw_output.resized_images[1],
            )
        return raw_output, inputs

    def _check_finite(self, raw_output: RawOutput) -> None:
        # Maps on the GPU are not downloaded: a NaN in a gate or weight propagates to the logits.
        host_arrays = (value for value in raw_output if isinstance(value, np.ndarray))
        if not all(np.isfinite(array).all() for array in host_arrays):
            backend = self.selection.backend
            raise BackendError(
                f"{backend.name} returned NaN at precision {backend.precision}; try precision fp32"
            )


def _get_first_image(*images: Image | None) -> Image:
    return next(image for image in images if image is not None)
