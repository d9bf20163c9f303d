"""The list of checks, and the report of `rasod doctor`."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from rasod_ros.doctor import middleware, software
from rasod_ros.doctor.process import run_check
from rasod_ros.doctor.result import CheckResult, CheckState
from rasod_ros.errors import RasodError, format_pip_command

_MAX_PARALLEL_CHECKS = 4


class Check(NamedTuple):
    """A check function, and the fix hint to show if its result has none, as after a crash."""

    run: Callable[[], CheckResult]
    default_fix_hint: str


CHECKS = {
    "Python": Check(software.check_python, "install Python 3.10 or later"),
    "packages": Check(
        software.check_packages,
        format_pip_command("install", "--force-reinstall", *software.REQUIRED_PACKAGES.values()),
    ),
    "OpenVINO": Check(
        software.check_openvino,
        f"fix the packages, or: {format_pip_command('install', '--force-reinstall', 'openvino')}",
    ),
    "GPU": Check(software.check_gpu, "run nvidia-smi, and reinstall the driver if that fails"),
    "TensorRT": Check(software.check_tensorrt, software.get_tensorrt_hint()),
    "PyTorch": Check(software.check_pytorch, software.format_extra_hint("torch")),
    "ROS": Check(middleware.check_ros, middleware.get_ros_hint()),
    "ROS packages": Check(middleware.check_ros_packages, middleware.REBUILD_HINT),
    "DDS profile": Check(middleware.check_dds_profile, "see docs/troubleshooting.md"),
    "colcon": Check(middleware.check_colcon_build, middleware.REBUILD_HINT),
    "launch files": Check(middleware.check_launch_files, middleware.REBUILD_HINT),
}


def run_checks() -> Iterator[tuple[str, CheckResult]]:
    """Yield the name and result of each check, in the order of `CHECKS`."""
    with ThreadPoolExecutor(_MAX_PARALLEL_CHECKS) as executor:
        for name, result in zip(CHECKS, executor.map(run_check, CHECKS), strict=True):
            if result.state is not CheckState.OK and not result.fix_hint:
                result = result._replace(fix_hint=CHECKS[name].default_fix_hint)
            yield name, result


def print_report() -> None:
    """Print each check's result and fix hint. Raises `RasodError` if any check is BROKEN."""
    broken_names = []
    for name, result in run_checks():
        print(f"{name:<14}{result.state.value:<8}{result.message}", flush=True)
        if result.fix_hint:
            print(f"{'':<14}{'->':<8}{result.fix_hint}", flush=True)
        if result.state is CheckState.BROKEN:
            broken_names.append(name)
    if broken_names:
        raise RasodError(f"broken: {', '.join(broken_names)}; fix the first, then run this again")
