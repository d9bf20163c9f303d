"""The PyTorch backend: a CUDA graph on a GPU, and eager mode on a CPU."""

from functools import partial

import torch

from rasod_ros.errors import BackendError
from rasod_ros.imaging.resizing import Preprocessing
from rasod_ros.imaging.types import Image
from rasod_ros.network.export import InferenceWrapper
from rasod_ros.network.optimization.passes import fuse_network
from rasod_ros.network.rasod import RaSod
from rasod_ros.runtime.backends.cuda import require_cuda_bindings
from rasod_ros.runtime.backends.cuda.gpu import get_gpu_id
from rasod_ros.runtime.backends.protocol import resolve_precision
from rasod_ros.runtime.eager import TORCH_DTYPES, compute_eager_reference, run_eager
from rasod_ros.runtime.raw_output import InferenceFunction, RawOutput


class TorchBackend:
    """Runs a fused copy of `network` at `precision`, on CUDA if PyTorch can use it.

    A nonzero `cpu_threads` sets PyTorch's thread count, which is process-wide.

    Raises `BackendError` if the device does not support `precision`, if the GPU's output deviates
    from the CPU's, or if `require_cuda` is set and CUDA is unavailable.
    """

    name = "torch"

    def __init__(
        self,
        network: RaSod,
        preprocessing: Preprocessing,
        precision: str,
        *,
        require_cuda: bool = False,
        cpu_threads: int = 0,
    ) -> None:
        if cpu_threads:
            torch.set_num_threads(cpu_threads)
        self.supports_resizing = has_cuda = torch.cuda.is_available()
        if require_cuda and not has_cuda:
            raise BackendError(
                f"PyTorch {torch.__version__} cannot use CUDA; install a build for this driver"
            )
        self.device = torch.cuda.get_device_name(get_gpu_id()) if has_cuda else "CPU"
        supported = ("fp16", "fp32", "bf16") if has_cuda else ("fp32", "bf16")
        runtime_name = f"PyTorch on {self.device}"
        self.precision = resolve_precision(precision, supported, runtime_name=runtime_name)
        module = InferenceWrapper(fuse_network(network))
        module.to(dtype=TORCH_DTYPES[self.precision], memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._run_inference: InferenceFunction = partial(run_eager, module)
        if has_cuda:
            require_cuda_bindings("torch")
            from rasod_ros.runtime.backends.cuda.session import CudaSession
            from rasod_ros.runtime.backends.cuda.torch_runner import TorchRunner

            create_runner = partial(TorchRunner, module, preprocessing.size)
            self._run_inference = CudaSession(create_runner, preprocessing)
            compute_eager_reference(network, preprocessing.size).verify_inference(
                self._run_inference, self.precision, runtime_name=runtime_name
            )

    def __call__(self, rgb: Image, thermal: Image) -> RawOutput:
        return self._run_inference(rgb, thermal)
