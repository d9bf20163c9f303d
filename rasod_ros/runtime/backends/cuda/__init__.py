"""CUDA memory, streams and preprocessing, shared by the TensorRT and PyTorch backends."""

from rasod_ros.errors import require_modules


def require_cuda_bindings(backend_name: str) -> None:
    """Raise `MissingExtraError`, naming `backend_name`, unless cuda-bindings is installed."""
    purpose = f"the {backend_name} backend on a GPU"
    require_modules("cuda", "cuda.bindings", extra="cuda", purpose=purpose)
