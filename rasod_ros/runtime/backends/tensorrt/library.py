"""The installed TensorRT package, and its process-wide logger."""

import importlib
import sys
from functools import cache
from importlib.util import find_spec
from typing import Any

from rasod_ros.errors import BackendError, require_modules


@cache
def import_tensorrt() -> Any:
    """Return the `tensorrt` module if it is installed, and otherwise `tensorrt_rtx`.

    Raises `MissingExtraError` if neither is installed, and `BackendError` if the import fails.
    """
    # Torch-TensorRT registers a proxy as `tensorrt`, on which `find_spec` raises.
    installed_names = [
        name for name in ("tensorrt", "tensorrt_rtx") if name in sys.modules or find_spec(name)
    ]
    if not installed_names:
        require_modules("tensorrt", extra="tensorrt", purpose="the tensorrt backend")
    try:
        return importlib.import_module(installed_names[0])
    except (ImportError, OSError) as error:
        raise BackendError(
            f"cannot import {installed_names[0]} ({error}); install the build for this CUDA version"
        ) from error


def is_tensorrt_rtx() -> bool:
    """Return whether `import_tensorrt` returns TensorRT-RTX, directly or through a proxy."""
    return "tensorrt_rtx" in import_tensorrt().Builder.__module__


def get_tensorrt_version() -> str:
    """Return the product name and version, for example "TensorRT-RTX 1.6.1.120"."""
    product_name = "TensorRT-RTX" if is_tensorrt_rtx() else "TensorRT"
    return f"{product_name} {import_tensorrt().__version__}"


@cache
def get_tensorrt_logger() -> Any:
    """Return the only logger, which writes errors to stderr. TensorRT retains a pointer to it."""
    trt = import_tensorrt()
    return trt.Logger(trt.Logger.ERROR)
