"""The GPU tests and the benchmark in an installation, with a report."""

from __future__ import annotations

import ctypes
import platform
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from .environment import Installation
from .errors import BundleError

GPU_TESTS = ("tests/runtime/test_on_gpu.py", "tests/runtime/cuda_cases.py")
_DRIVER_LIBRARY = "libcuda.so.1"
_REPORT_LINES_PER_STEP = 150


def describe_gpu() -> str:
    """Return the first CUDA device's name and the driver's CUDA version, or raise BundleError."""
    try:
        driver = ctypes.CDLL(_DRIVER_LIBRARY)
    except OSError:
        raise BundleError(
            f"no NVIDIA driver: {_DRIVER_LIBRARY} cannot be loaded; install the driver, "
            "or start the container with --gpus all"
        ) from None
    device, version, name = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(256)
    status = driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0)
    if status:
        raise BundleError(
            f"the NVIDIA driver finds no usable GPU (CUDA error {status}); "
            "check nvidia-smi and CUDA_VISIBLE_DEVICES"
        )
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDriverGetVersion(ctypes.byref(version))
    return f"{name.value.decode()}, CUDA {version.value // 1000}.{version.value % 1000 // 10}"


def run_gpu_check(
    installation: Installation,
    report_directory: Path,
    pytest_arguments: Sequence[str],
    bench_arguments: Sequence[str],
) -> None:
    """Run the GPU tests, then the benchmark; write report.md and logs into `report_directory`.

    Raise BundleError if there is no GPU, or, after all steps have run, if a step failed.
    """
    report_directory.mkdir(parents=True, exist_ok=True)
    report_path = report_directory / "report.md"
    report_path.write_text(f"# GPU check\n\n{platform.platform()}, Python {sys.version}\n")
    try:
        _append_section(report_path, "GPU", [describe_gpu()])
    except BundleError as error:
        _append_section(report_path, "GPU: failed", [str(error)])
        raise
    bench_command = ["rasod_ros", "bench", "--overwrite", f"--json={report_directory}/bench.json"]
    failed_steps = run_steps(
        installation,
        {
            "packages": ["pip", "list"],
            "tests": ["pytest", "-v", *pytest_arguments],
            "bench": [*bench_command, *bench_arguments],
        },
        report_path,
    )
    if failed_steps:
        raise BundleError(f"failed steps: {', '.join(failed_steps)}; see {report_path}")
    print(f"The GPU check passed; see {report_path}")


def run_steps(
    installation: Installation, steps: dict[str, list[str]], report_path: Path
) -> list[str]:
    """Run each step's `python -m` arguments in the project, and return the failed steps' names.

    Output goes to NAME.log beside `report_path`, and the report grows after
    each step, so an interrupted run keeps its results.
    """
    environment = {
        **installation.process_environment,
        "RASOD_GPU_CHECK": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONUNBUFFERED": "1",
    }
    failed_steps = []
    for name, arguments in steps.items():
        log_path, start_seconds = report_path.with_name(f"{name}.log"), time.monotonic()
        print(f"Running {name}; its output goes to {log_path}", flush=True)
        with log_path.open("wb") as log_file:
            exit_status = subprocess.call(
                [installation.python, "-m", *arguments],
                cwd=installation.project_directory,
                env=environment,
                stdout=log_file,
                stderr=subprocess.STDOUT,
            )
        result = f"failed with exit status {exit_status}" if exit_status else "passed"
        title = f"{name}: {result} in {time.monotonic() - start_seconds:.0f} s"
        print(title, flush=True)
        lines = log_path.read_text(errors="replace").splitlines()
        _append_section(report_path, title, lines[-_REPORT_LINES_PER_STEP:])
        if exit_status:
            failed_steps.append(name)
    return failed_steps


def _append_section(report_path: Path, title: str, lines: Sequence[str]) -> None:
    """Append `lines` as an indented code block, which no content can terminate."""
    with report_path.open("a") as report:
        report.write(f"\n## {title}\n\n" + "".join(f"    {line}\n" for line in lines))
