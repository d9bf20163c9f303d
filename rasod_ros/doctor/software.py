"""Checks of the Python packages, the inference runtimes and the GPU."""

import importlib
import platform
import sys
from importlib.util import find_spec
from pathlib import Path

from rasod_ros.doctor.result import CheckResult, CheckState, format_error
from rasod_ros.errors import ModelError, format_install_command, format_pip_command
from rasod_ros.runtime.backends.cuda.gpu import find_gpu

# Module name: pip requirement. A test keeps this equal to requirements.txt.
REQUIRED_PACKAGES = {
    "numpy": "numpy",
    "cv2": "opencv-python-headless<5",
    "scipy.fft": "scipy",
    "PIL.Image": "pillow",
    "tifffile": "tifffile",
    "imagecodecs": "imagecodecs",
    "av": "av",
    "yaml": "pyyaml",
    "msgspec": "msgspec",
    "onnx": "onnx",
    "onnx_graphsurgeon": "onnx-graphsurgeon",
    "openvino": "openvino",
    "rosbags.rosbag2": "rosbags",
    "lz4.frame": "lz4",
    "jinja2": "jinja2",
    "psutil": "psutil",
    "tqdm": "tqdm",
} | ({"backports.zstd": "backports.zstd"} if sys.version_info < (3, 14) else {})

_JETPACK_COMMAND = "sudo apt install nvidia-jetpack"


def check_python() -> CheckResult:
    """Report the interpreter's version, architecture and path."""
    message = f"{platform.python_version()} on {platform.machine()}, {sys.executable}"
    return CheckResult(CheckState.OK, message)


def check_packages() -> CheckResult:
    """Import `REQUIRED_PACKAGES`, and report the missing ones or else the first that fails."""
    missing_packages, import_errors = [], {}
    for module, package in REQUIRED_PACKAGES.items():
        try:
            if find_spec(module.partition(".")[0]) is None:
                missing_packages.append(package)
            # Only the backend may import OpenVINO, because it disables telemetry first.
            elif module != "openvino":
                importlib.import_module(module)
        except ModuleNotFoundError:
            missing_packages.append(package)
        except Exception as error:
            import_errors[package] = f"{module} fails ({format_error(error)})"
    if missing_packages:
        fix_hint = format_pip_command("install", *missing_packages)
        return CheckResult(CheckState.BROKEN, f"missing: {', '.join(missing_packages)}", fix_hint)
    if import_errors:
        # The first error usually causes the others.
        package, message = next(iter(import_errors.items()))
        fix_hint = format_pip_command("install", "--force-reinstall", package)
        return CheckResult(CheckState.BROKEN, message, fix_hint)
    numpy_version, opencv_version = (sys.modules[name].__version__ for name in ("numpy", "cv2"))
    message = f"all required ones; NumPy {numpy_version}, OpenCV {opencv_version}"
    return CheckResult(CheckState.OK, message)


def check_openvino() -> CheckResult:
    """Compile and run the bundled model on the CPU."""
    from rasod_ros.runtime.detector import Detector

    try:
        backend = Detector(backend="openvino").selection.backend
    except ModelError as error:
        fix_hint = f"in the checkout: {format_pip_command('install', '.')}"
        return CheckResult(CheckState.BROKEN, str(error), fix_hint)
    version = sys.modules["openvino"].__version__.partition("-")[0]
    message = f"{version} ran the model in {backend.precision} on {backend.device}"
    return CheckResult(CheckState.OK, message)


def check_gpu() -> CheckResult:
    """Query the NVIDIA driver for the GPU's name and compute capability."""
    if gpu := find_gpu():
        message = "{}, compute capability {}.{}".format(gpu.name, *gpu.compute_capability)
        return CheckResult(CheckState.OK, message)
    driver_hint = "with an NVIDIA card: sudo ubuntu-drivers install; in Docker, add --gpus all"
    fix_hint = _JETPACK_COMMAND if _is_jetson() else driver_hint
    return CheckResult(CheckState.ABSENT, "no NVIDIA driver responds, so the CPU is used", fix_hint)


def check_tensorrt() -> CheckResult:
    """Import TensorRT or TensorRT-RTX, and check that the CUDA bindings are installed."""
    if not any(map(find_spec, ("tensorrt", "tensorrt_rtx"))):
        return CheckResult(CheckState.ABSENT, "not installed; it needs an NVIDIA GPU")
    from rasod_ros.runtime.backends.tensorrt.library import import_tensorrt

    tensorrt = import_tensorrt()
    version = f"{tensorrt.__name__} {tensorrt.__version__}"
    if not (find_spec("cuda") and find_spec("cuda.bindings")):
        message = f"{version}, but cuda-bindings is not installed"
        return CheckResult(CheckState.ABSENT, message, format_extra_hint("cuda"))
    return CheckResult(CheckState.OK, version if find_gpu() else f"{version}, with no GPU")


def check_pytorch() -> CheckResult:
    """Import torch and timm, and report whether torch has CUDA."""
    if not all(map(find_spec, ("torch", "timm"))):
        return CheckResult(CheckState.ABSENT, "needed only to train or to convert a checkpoint")
    import timm
    import torch

    device = "with CUDA" if torch.cuda.is_available() else "on the CPU only"
    return CheckResult(CheckState.OK, f"{torch.__version__} {device}, timm {timm.__version__}")


def get_tensorrt_hint() -> str:
    """Return the commands that install TensorRT: from JetPack on a Jetson, else from pip."""
    if _is_jetson():
        return f"{_JETPACK_COMMAND}, then {format_extra_hint('cuda')}"
    return format_extra_hint("tensorrt")


def format_extra_hint(extra: str) -> str:
    """Return the instruction that installs the package's `extra` into this interpreter."""
    return f"in the checkout: {format_install_command(extra)}"


def _is_jetson() -> bool:
    return Path("/etc/nv_tegra_release").exists()
