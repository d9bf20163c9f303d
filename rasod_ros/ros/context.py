"""Initialization and shutdown of rclpy. This module is importable without ROS."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rasod_ros.dds import get_profile_environment
from rasod_ros.errors import MissingExtraError, SettingsError, format_install_command


@contextmanager
def open_ros_context(ros_arguments: Sequence[str] = ()) -> Iterator[None]:
    """Initialize rclpy with the large-image DDS profile, and shut it down on exit.

    `ros_arguments` is empty or starts with `--ros-args`. No signal handler is installed.
    Raises `MissingExtraError` if rclpy is absent, and `SettingsError` for invalid arguments.
    """
    try:
        import rclpy
        from rclpy.signals import SignalHandlerOptions
        from rclpy.utilities import remove_ros_args
    except ImportError as error:
        raise MissingExtraError(
            f"ROS 2 cannot be imported ({error}); source /opt/ros/DISTRO/setup.bash or, "
            f"on a machine without ROS, run in the checkout: {format_install_command('ros')}"
        ) from None
    os.environ.update(get_profile_environment(os.environ))
    argv = ["rasod", *ros_arguments]
    try:
        if unknown_arguments := remove_ros_args(argv)[1:]:
            raise SettingsError(
                f"unexpected argument '{unknown_arguments[0]}'; "
                "set parameters as --ros-args -p name:=value"
            )
        rclpy.init(args=argv, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise SettingsError(f"ROS cannot start: {' '.join(str(error).split())}") from None
    try:
        yield
    finally:
        rclpy.try_shutdown()
