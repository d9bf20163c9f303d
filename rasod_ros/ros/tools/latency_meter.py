"""Measurement of the latency and the CPU load of a node that processes the camera topics."""

import contextlib
import queue
import time
from collections import Counter
from collections.abc import Sequence
from itertools import cycle, islice

import psutil
from sensor_msgs.msg import Image as ImageMessage

from rasod_ros.data.source import SourceFrame
from rasod_ros.errors import RasodError
from rasod_ros.ros.serialized_images import view_serialized_message
from rasod_ros.ros.tools.node_process import STARTUP_TIMEOUT_SECONDS, NodeProcess
from rasod_ros.ros.tools.player import limit_rate
from rasod_ros.sensors.frames import NANOSECONDS_PER_SECOND, get_stamp_ns

_WARMUP_SECONDS = 0.5


class LatencyMeter:
    """Publishes frames to `node`, and waits at most `output_timeout_seconds` for an output."""

    def __init__(self, node: NodeProcess, output_timeout_seconds: float) -> None:
        self._node, self._output_timeout_seconds = node, output_timeout_seconds
        self.process = psutil.Process(node.process.pid)
        self._topics: Sequence[str] = ()
        self._message_counts: Counter[int] = Counter()
        self._latency_seconds_by_stamp: dict[int, float] = {}
        self._output_stamps: queue.SimpleQueue[int] = queue.SimpleQueue()

    def subscribe(self, topics: Sequence[str], frames: list[SourceFrame], rate_hz: float) -> None:
        """Subscribe to the image `topics`, and publish `frames` until each topic has an output."""
        self._topics = topics
        for topic in topics:
            self._node.client_node.create_subscription(
                ImageMessage, topic, self._on_output, 100, raw=True
            )
        frame_stream = limit_rate(cycle(frames), rate_hz)

        def publish_and_check_output() -> bool:
            self._publish_frame(next(frame_stream))
            return bool(self._latency_seconds_by_stamp)

        self._node.wait_until(
            publish_and_check_output, "the node's first output", STARTUP_TIMEOUT_SECONDS
        )

    def stream_frames(
        self, frames: list[SourceFrame], rate_hz: float, duration_seconds: float
    ) -> tuple[list[int], float]:
        """Publish `frames` repeatedly, and return their stamps and the node's CPU fraction."""
        warmup_count, frame_count = (
            max(round(seconds * rate_hz), 2) for seconds in (_WARMUP_SECONDS, duration_seconds)
        )
        frame_stream = limit_rate(cycle(frames), rate_hz)
        for frame in islice(frame_stream, warmup_count):
            self._publish_frame(frame)
        start_seconds, start_cpu_seconds = time.monotonic(), self._get_cpu_seconds()
        stamps_ns = [self._publish_frame(frame) for frame in islice(frame_stream, frame_count)]
        cpu_seconds = self._get_cpu_seconds() - start_cpu_seconds
        return stamps_ns, cpu_seconds / (time.monotonic() - start_seconds)

    def collect_latencies(self, stamps_ns: Sequence[int]) -> list[float]:
        """Wait for the last of `stamps_ns`, and return each output's latency in seconds.

        Raises `RasodError` if no frame has an output.
        """
        latencies = self._latency_seconds_by_stamp
        deadline_seconds = time.monotonic() + self._output_timeout_seconds
        while stamps_ns[-1] not in latencies and time.monotonic() < deadline_seconds:
            time.sleep(0.005)
        if latencies.keys().isdisjoint(stamps_ns):
            raise RasodError(
                f"the node published no output for {len(stamps_ns)} frames; increase --seconds"
            )
        return [latencies[stamp_ns] for stamp_ns in stamps_ns if stamp_ns in latencies]

    def measure_peak_rate(self, frames: list[SourceFrame], duration_seconds: float) -> float:
        """Return the output rate in Hz over `duration_seconds`, with one frame always queued."""
        self._output_stamps, frame_stream = queue.SimpleQueue(), cycle(frames)
        start_seconds, output_count = time.monotonic(), 0
        self._publish_frame(next(frame_stream))
        # Without a delay the second frame would replace the first in the node's buffer.
        time.sleep(0.003)
        while time.monotonic() - start_seconds < duration_seconds:
            self._publish_frame(next(frame_stream))
            with contextlib.suppress(queue.Empty):
                self._output_stamps.get(timeout=self._output_timeout_seconds)
                output_count += 1
        return output_count / (time.monotonic() - start_seconds)

    def _publish_frame(self, frame: SourceFrame) -> int:
        stamp_ns = time.time_ns()
        self._node.player.publish_frame(frame, stamp_ns)
        return stamp_ns

    def _get_cpu_seconds(self) -> float:
        cpu_times = self.process.cpu_times()
        return cpu_times.user + cpu_times.system

    def _on_output(self, serialized_message: bytes) -> None:
        stamp_ns = get_stamp_ns(
            view_serialized_message(serialized_message, "sensor_msgs/msg/Image")
        )
        self._message_counts[stamp_ns] += 1
        if self._message_counts[stamp_ns] == len(self._topics):
            latency_ns = time.time_ns() - stamp_ns
            self._latency_seconds_by_stamp[stamp_ns] = latency_ns / NANOSECONDS_PER_SECOND
            self._output_stamps.put(stamp_ns)
