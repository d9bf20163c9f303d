"""The workflows of `rasod play`, `replay`, `demo` and `soak`.

Each imports ROS only inside its context, so that a missing installation raises `MissingExtraError`.
"""

import contextlib
import signal
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace
from tqdm import tqdm

from rasod_ros.data.bag.source import BagSource
from rasod_ros.data.source import Source
from rasod_ros.dds import isolate_dds_domain
from rasod_ros.parameters import Parameters, format_ros_arguments
from rasod_ros.ros.context import open_ros_context
from rasod_ros.ros.tools.soak_results import SoakTestReport
from rasod_ros.sensors.frames import NANOSECONDS_PER_SECOND

# Delay for the last frame to be delivered.
_DELIVERY_DELAY_SECONDS = 0.3
# Delay for DDS to discover existing publishers, and for a subscriber to discover the player.
_DISCOVERY_DELAY_SECONDS = 1.0


@dataclass(frozen=True, kw_only=True)
class PlayConfig:
    """The options of `play_source`."""

    rate_hz: float | None
    """None uses the source's rate."""
    loop: bool
    best_effort: bool
    subscriber_timeout_seconds: float
    """Playback starts after this timeout even without subscribers."""
    force: bool = False
    """Whether to publish even if a camera topic has another publisher."""
    ros_arguments: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class ReplayConfig:
    """The options of `replay_bag`."""

    speed: float
    """A multiple of real time."""
    subscriber_timeout_seconds: float
    force: bool = False
    """As in `PlayConfig`."""
    ros_arguments: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class SoakTestConfig:
    """The options of `run_soak_test`."""

    duration_seconds: float
    rate_hz: float
    seed: int
    """Determines the fault schedule."""


@contextlib.contextmanager
def open_isolated_ros_context() -> Iterator[None]:
    """Initialize rclpy in a private DDS domain on this machine, which subprocesses inherit."""
    isolate_dds_domain()
    with open_ros_context():
        yield


def play_source(source: Source, config: PlayConfig) -> None:
    """Publish `source` on the camera topics with wall-clock stamps, until it ends or Ctrl-C.

    Raises `SettingsError` if such a topic has another publisher, unless `config.force` is set.
    """
    with open_ros_context(config.ros_arguments), contextlib.suppress(KeyboardInterrupt):
        import rclpy

        from rasod_ros.ros.tools.player import SourcePlayer, limit_rate, repeat_source
        from rasod_ros.ros.tools.topic_conflicts import check_no_other_publishers

        node = rclpy.create_node("rasod_play")
        player = SourcePlayer(node, best_effort=config.best_effort)
        deadline_seconds = time.monotonic() + config.subscriber_timeout_seconds
        while not player.has_subscribers and time.monotonic() < deadline_seconds:
            time.sleep(0.02)
        time.sleep(_DISCOVERY_DELAY_SECONDS)
        if not config.force:
            check_no_other_publishers(node, source.cameras)
        frames = limit_rate(
            repeat_source(source) if config.loop else source, config.rate_hz or source.rate_hz
        )
        frame_count = None if config.loop else len(source)
        for frame in tqdm(frames, total=frame_count, unit="frame", disable=None):
            player.publish_frame(frame, time.time_ns())
        time.sleep(_DELIVERY_DELAY_SECONDS)


def replay_bag(bag: BagSource, config: ReplayConfig) -> bool:
    """Publish the camera messages of `bag` with /clock. Return False if interrupted by Ctrl-C.

    Raises `RasodError` if nothing subscribes within `config.subscriber_timeout_seconds`, or
    if a camera topic has another publisher and `config.force` is not set.
    """
    with open_ros_context(config.ros_arguments):
        import rclpy

        from rasod_ros.ros.tools.bag_player import BagPlayer
        from rasod_ros.ros.tools.topic_conflicts import check_no_other_publishers

        node = rclpy.create_node("rasod_replay")
        exclusive_cameras = () if config.force else bag.cameras
        try:
            # The first check precedes /clock, and the second finds a camera that started later.
            time.sleep(_DISCOVERY_DELAY_SECONDS)
            check_no_other_publishers(node, exclusive_cameras)
            player = BagPlayer(node, bag)
            player.wait_for_subscribers(config.subscriber_timeout_seconds)
            check_no_other_publishers(node, exclusive_cameras)
            duration_seconds = (bag.end_ns - bag.start_ns) // NANOSECONDS_PER_SECOND
            with tqdm(total=duration_seconds, unit="s", disable=None) as progress_bar:
                for log_time_ns in player.play_messages(config.speed):
                    elapsed_seconds = (log_time_ns - bag.start_ns) // NANOSECONDS_PER_SECOND
                    progress_bar.update(elapsed_seconds - progress_bar.n)
        except KeyboardInterrupt:
            # Under `ros2 launch`, one Ctrl-C delivers SIGINT twice.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            return False
    return True


def run_demo(source: Source, parameters: Parameters, output_path: Path) -> str:
    """Play `source` through a node with `parameters`, and return a text summary.

    Writes the video to `output_path`. Raises `RasodError` if the node exits or outputs no frame.
    """
    with open_isolated_ros_context():
        from rasod_ros.ros.tools.demo import record_demo

        return record_demo(source, output_path, _format_node_arguments(parameters))


def run_soak_test(source: Source, parameters: Parameters, config: SoakTestConfig) -> SoakTestReport:
    """Loop `source` through a node with `parameters` while injecting camera faults.

    Raises `SourceError` if no frame has both cameras, and `RasodError` if the node exits.
    """
    with open_isolated_ros_context():
        from rasod_ros.ros.tools.soak import collect_soak_results

        results = collect_soak_results(
            source,
            # At a lower log level the node would log every injected fault.
            [*_format_node_arguments(parameters), "--log-level", "fatal"],
            duration_seconds=config.duration_seconds,
            rate_hz=config.rate_hz,
            seed=config.seed,
        )
    return results.build_report()


def _format_node_arguments(parameters: Parameters) -> list[str]:
    return format_ros_arguments(replace(parameters, autostart=True))
