"""The node in a subprocess, with a player and subscribers in the calling process."""

import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from rasod_ros.errors import RasodError
from rasod_ros.ros.messages import parse_diagnostic_array
from rasod_ros.ros.tools.player import SourcePlayer
from rasod_ros.sensors.status import Status

NODE_COMMAND = (sys.executable, "-m", "rasod_ros", "node")
# Allows for a first TensorRT engine build.
STARTUP_TIMEOUT_SECONDS = 900
_EXIT_TIMEOUT_SECONDS = 10


class NodeProcess:
    """The node's `process`, and the `client_node` that communicates with it over DDS.

    Subscription callbacks run on a background thread. `best_effort` is passed to `player`.
    """

    def __init__(
        self, client_node: Node, process: "subprocess.Popen[Any]", *, best_effort: bool
    ) -> None:
        self.client_node, self.process = client_node, process
        self.player = SourcePlayer(client_node, best_effort=best_effort)
        self.diagnostics: dict[str, Status] = {}
        """The latest `rgb`, `thermal`, `sync` and `inference` statuses in this namespace."""
        self._subscribed_topics: list[str] = []
        self.subscribe("/diagnostics", DiagnosticArray, self._on_diagnostics)

    def subscribe(self, topic: str, message_type: type, callback: Callable[[Any], object]) -> None:
        """Call `callback` with each message on `topic`, which `wait_until_ready` then awaits."""
        self.client_node.create_subscription(message_type, topic, callback, 100)
        self._subscribed_topics.append(topic)

    def wait_until(
        self, condition: Callable[[], object], description: str, timeout_seconds: float = 60
    ) -> None:
        """Poll `condition` until it is true.

        Raises `RasodError` if the node exits, or with `description` after `timeout_seconds`.
        """
        deadline_seconds = time.monotonic() + timeout_seconds
        while not condition():
            if self.process.poll() is not None:
                raise RasodError(f"the node exited with status {self.process.returncode}")
            if time.monotonic() > deadline_seconds:
                raise RasodError(
                    f"timed out after {timeout_seconds:.0f} s waiting for {description}"
                )
            time.sleep(0.01)

    def wait_until_ready(self, timeout_seconds: float = STARTUP_TIMEOUT_SECONDS) -> None:
        """Block until the node subscribes to both cameras and advertises every subscribed topic.

        Raises `RasodError` if the node exits, or has not subscribed after `timeout_seconds`.
        """
        self.wait_until(
            lambda: self.player.has_subscribers, "the node to subscribe", timeout_seconds
        )
        self.wait_until(
            lambda: (
                all(map(self.client_node.count_publishers, self._subscribed_topics))
                and "answered" in self.inference_values
            ),
            "the node's topics",
        )

    @property
    def inference_values(self) -> dict[str, str]:
        """The key-value pairs of the latest `inference` status; empty before the first."""
        status = self.diagnostics.get("inference")
        return status.format_values() if status else {}

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for qualified_name, status in parse_diagnostic_array(message).items():
            node_name, _, status_name = qualified_name.rpartition(": ")
            if f"/{node_name.rpartition('/')[0]}" == self.client_node.get_namespace():
                self.diagnostics = self.diagnostics | {status_name: status}


@contextmanager
def start_node_process(
    arguments: Sequence[str] = (),
    *,
    command: Sequence[str] = NODE_COMMAND,
    best_effort: bool = False,
    namespace: str = "",
    **popen_options: Any,
) -> Iterator[NodeProcess]:
    """Run `command` with `arguments`, and stop it with SIGINT on exit.

    `namespace` is the client node's, and `popen_options` are passed to `subprocess.Popen`. Requires
    an initialized rclpy context, which should be in an isolated DDS domain.
    """
    client_node = rclpy.create_node(
        "rasod_client", namespace=namespace, start_parameter_services=False
    )
    executor = SingleThreadedExecutor()
    executor.add_node(client_node)
    stop_event = threading.Event()

    def spin_executor() -> None:
        while not stop_event.is_set():
            executor.spin_once(timeout_sec=0.1)

    executor_thread = threading.Thread(target=spin_executor, daemon=True)
    process = subprocess.Popen([*command, *arguments], **popen_options)
    try:
        executor_thread.start()
        yield NodeProcess(client_node, process, best_effort=best_effort)
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(_EXIT_TIMEOUT_SECONDS)
        finally:
            process.kill()
            stop_event.set()
            executor_thread.join()
            executor.shutdown()
            client_node.destroy_node()
