"""A PyTorch module captured as one CUDA graph."""

import torch
from torch import nn

from rasod_ros.network.export import make_example_inputs
from rasod_ros.network.metadata import INPUT_NAMES, OUTPUT_NAMES
from rasod_ros.runtime.backends.cuda.device import CudaDevice, suspend_garbage_collection
from rasod_ros.runtime.backends.cuda.gpu import get_gpu_id
from rasod_ros.runtime.backends.cuda.session import DeviceTensor

# cuDNN's autotuning and lazy initialization must finish before the capture.
_WARMUP_ITERATIONS = 3


class TorchRunner:
    """A `NetworkRunner` that moves `module` to `device`, and captures it at `input_size` pixels."""

    def __init__(self, module: nn.Module, input_size: int, device: CudaDevice) -> None:
        self._graph = torch.cuda.CUDAGraph()
        with (
            torch.cuda.device(get_gpu_id()),
            torch.no_grad(),
            torch.backends.cudnn.flags(enabled=True, benchmark=True),
        ):
            self._replay_stream = torch.cuda.ExternalStream(device.stream)
            module = module.cuda()
            inputs = [tensor.cuda() for tensor in make_example_inputs(input_size)]
            torch.cuda.synchronize()
            # PyTorch keys cached memory by stream for the life of the process, so it allocates
            # only on a stream of its own. The graph can be replayed on any stream.
            capture_stream = torch.cuda.Stream()
            with torch.cuda.stream(capture_stream):
                for _ in range(_WARMUP_ITERATIONS):
                    module(*inputs)
            with (
                suspend_garbage_collection(),
                torch.cuda.graph(
                    self._graph, stream=capture_stream, capture_error_mode="thread_local"
                ),
            ):
                outputs = [tensor.contiguous() for tensor in module(*inputs)]
        tensors = dict(zip((*INPUT_NAMES, *OUTPUT_NAMES), (*inputs, *outputs), strict=True))
        self.tensors = {
            name: DeviceTensor(tensor.data_ptr(), tuple(tensor.shape))
            for name, tensor in tensors.items()
        }
        # The graph holds raw addresses, so their owners must live until the stream is idle.
        device.register_finalizer(self, list.clear, [module, tensors, self._graph])

    def enqueue_inference(self) -> None:
        """Replay the graph on the device's stream."""
        with torch.cuda.stream(self._replay_stream):
            self._graph.replay()
