"""The node's process: `rasod node` and `ros2 run rasod_ros rasod_node`.

ROS is imported lazily, so that a missing installation is reported as a one-line error.
"""

import gc
import itertools
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rasod_ros.dds import get_node_profile_environment
from rasod_ros.errors import RasodError, SettingsError
from rasod_ros.ros.context import open_ros_context
from rasod_ros.utils.tables import replace_unprintable


class _RosLogHandler(logging.Handler):
    """Forward Python log records to `ros_logger`, and therefore to /rosout."""

    def __init__(self, ros_logger: Any) -> None:
        super().__init__()
        self._ros_logger = ros_logger

    def emit(self, record: logging.LogRecord) -> None:
        message = replace_unprintable(record.getMessage())
        # rclpy allows only one severity per call site.
        if record.levelno >= logging.ERROR:
            self._ros_logger.error(message)
        elif record.levelno >= logging.WARNING:
            self._ros_logger.warning(message)
        else:
            self._ros_logger.info(message)


def run_node(ros_arguments: Sequence[str]) -> None:
    """Spin the node with `ros_arguments` until SIGINT or SIGTERM.

    Raises `RasodError` for an invalid argument, or if the node fails with no lifecycle manager.
    """
    # A signal during the slow imports can exit immediately, since nothing needs cleanup yet.
    _set_signal_handler(lambda _: os._exit(0))
    os.environ.update(get_node_profile_environment(os.environ))
    with open_ros_context(ros_arguments):
        _spin_node(ros_arguments)
    if any(thread.daemon for thread in threading.enumerate()):
        # An engine build cannot be interrupted, and finalizing the interpreter during one would
        # abort. DDS frees its shared memory only after the node is garbage-collected.
        gc.collect()
        sys.stdout.flush()
        os._exit(0)


def _set_signal_handler(handler: Callable[[int], object]) -> None:
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda received_signal, _: handler(received_signal))


def _spin_node(ros_arguments: Sequence[str]) -> None:
    import cv2
    from rclpy.executors import SingleThreadedExecutor

    from rasod_ros.parameters import read_parameter_files
    from rasod_ros.ros.node.lifecycle import create_rasod_node

    # The handler stays installed during shutdown, because `ros2 launch` may send a second signal.
    received_signals: list[int] = []
    _set_signal_handler(received_signals.append)
    node = create_rasod_node()
    if node.parameters.cpu_threads:
        cv2.setNumThreads(min(node.parameters.cpu_threads, cv2.getNumThreads()))
    logger = logging.getLogger("rasod_ros")
    logger.handlers, logger.propagate = [_RosLogHandler(node.get_logger())], False
    logger.setLevel(logging.INFO)
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        # ROS has applied these files already, but silently skips a heading that does not match.
        parameter_paths = [
            Path(value)
            for option, value in itertools.pairwise(ros_arguments)
            if option == "--params-file"
        ]
        read_parameter_files(parameter_paths, node.get_fully_qualified_name())
        if node.parameters.autostart:
            node.trigger_configure()
            if not node.error_message:
                node.trigger_activate()
        while not received_signals:
            if node.error_message and not node.is_externally_managed:
                raise SettingsError(node.error_message)
            executor.spin_once()
    finally:
        logger.handlers, logger.propagate = [], True
        node.release_resources()
        executor.shutdown()
        node.destroy_node()


def main() -> int:
    """Run the node with the process's arguments, and return the exit status."""
    try:
        run_node(sys.argv[1:])
    except RasodError as error:
        print(f"rasod: {replace_unprintable(str(error))}", file=sys.stderr)
        return 1
    return 0
