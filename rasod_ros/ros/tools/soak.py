"""The soak test: a looped source through the node over DDS, with a sequence of camera faults."""

import contextlib
import itertools
import random
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import psutil
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Image as ImageMessage
from tqdm import tqdm

from rasod_ros.data.source import Source
from rasod_ros.errors import RasodError, SourceError
from rasod_ros.imaging.normalization import ThermalNormalizer, normalize_rgb
from rasod_ros.imaging.types import CAMERAS, Camera, Image
from rasod_ros.ros.tools.camera_faults import (
    CAMERA_FAULTS,
    MISALIGNMENT_FAULT,
    NO_FAULT,
    FaultyCamera,
)
from rasod_ros.ros.tools.node_process import NodeProcess, start_node_process
from rasod_ros.ros.tools.player import limit_rate, repeat_source
from rasod_ros.ros.tools.soak_results import FaultEpisode, SoakTestResults

# The minimum covers the slowest fault detection plus one 1 Hz diagnostics period.
_EPISODE_DURATION_RANGE_SECONDS = (2.5, 4.5)
# The node needs several seconds of frames to detect a misalignment, and then its end.
_MISALIGNMENT_DURATION_SECONDS = 12.0
_AFFECTED_CAMERAS: list[tuple[Camera, ...]] = [("rgb",), ("thermal",), CAMERAS]
_AFFECTED_CAMERA_WEIGHTS = (3, 3, 1)


class _ScheduledFault(NamedTuple):
    fault_name: str
    affected_cameras: tuple[Camera, ...]
    duration_seconds: float


def collect_soak_results(
    source: Source,
    node_arguments: Sequence[str],
    *,
    duration_seconds: float,
    rate_hz: float,
    seed: int,
) -> SoakTestResults:
    """Start a node with `node_arguments` and loop `source` through it at `rate_hz`.

    `seed` determines the fault schedule, which lasts at least `duration_seconds`; Ctrl-C ends it
    early. Raises `SourceError` if no frame has both cameras, and `RasodError` if the node exits.
    """
    results = SoakTestResults(warmup_episode_count=2 * len(CAMERA_FAULTS))
    image_pairs = _iter_image_pairs(source, rate_hz)
    # Validate the source before the node starts.
    next(image_pairs)
    with start_node_process(node_arguments) as node, contextlib.suppress(KeyboardInterrupt):
        _run_schedule(node, image_pairs, _make_schedule(duration_seconds, seed), results)
    if not results.episodes:
        raise RasodError("the soak test was interrupted before its first episode ended")
    return results


def _make_schedule(duration_seconds: float, seed: int) -> list[_ScheduledFault]:
    """Return shuffled rounds of all faults, with a fault-free episode before each fault."""
    rng = random.Random(seed)
    fault_names = [name for name in CAMERA_FAULTS if name != NO_FAULT]
    shuffled_names = itertools.chain.from_iterable(
        rng.sample(fault_names, len(fault_names)) for _ in itertools.count()
    )
    schedule: list[_ScheduledFault] = []
    remaining_seconds = duration_seconds
    while remaining_seconds > 0:
        for fault_name in (NO_FAULT, next(shuffled_names)):
            episode_seconds = rng.uniform(*_EPISODE_DURATION_RANGE_SECONDS)
            (affected_cameras,) = rng.choices(_AFFECTED_CAMERAS, _AFFECTED_CAMERA_WEIGHTS)
            if fault_name == MISALIGNMENT_FAULT or (
                schedule and schedule[-1].fault_name == MISALIGNMENT_FAULT
            ):
                episode_seconds, affected_cameras = _MISALIGNMENT_DURATION_SECONDS, ("thermal",)
            schedule.append(_ScheduledFault(fault_name, affected_cameras, episode_seconds))
            remaining_seconds -= episode_seconds
    return schedule


def _iter_image_pairs(source: Source, rate_hz: float) -> Iterator[dict[Camera, Image]]:
    normalize_thermal = ThermalNormalizer()
    has_complete_frame = False
    for frame_count, frame in enumerate(limit_rate(repeat_source(source), rate_hz), 1):
        if frame.rgb is not None and frame.thermal is not None:
            has_complete_frame = True
            yield {"rgb": normalize_rgb(frame.rgb), "thermal": normalize_thermal(frame.thermal)}
        elif not has_complete_frame and frame_count >= len(source):
            break
    raise SourceError(f"{source.name} has no frame with both cameras, which a soak test requires")


def _run_schedule(
    node: NodeProcess,
    image_pairs: Iterator[dict[Camera, Image]],
    schedule: Sequence[_ScheduledFault],
    results: SoakTestResults,
) -> None:
    def get_elapsed_seconds() -> float:
        return time.monotonic() - origin_seconds

    node.subscribe(
        "saliency",
        ImageMessage,
        lambda _: results.output_times_seconds.append(get_elapsed_seconds()),
    )
    # The node tracks objects only while a topic that depends on them has a subscriber.
    node.subscribe("saliency/reliability", DiagnosticArray, lambda _: None)
    node.wait_until_ready()
    origin_seconds, process = time.monotonic(), psutil.Process(node.process.pid)
    faulty_cameras = {camera: FaultyCamera(camera) for camera in CAMERAS}
    for fault_name, affected_cameras, duration_seconds in tqdm(
        schedule, unit="episode", leave=False, disable=None
    ):
        start_seconds = get_elapsed_seconds()
        for camera, faulty_camera in faulty_cameras.items():
            faulty_camera.fault_name = fault_name if camera in affected_cameras else NO_FAULT
        while get_elapsed_seconds() < start_seconds + duration_seconds:
            images, stamp_ns = next(image_pairs), time.time_ns()
            results.input_times_seconds.append(get_elapsed_seconds())
            for camera, faulty_camera in faulty_cameras.items():
                if message := faulty_camera.build_message(images[camera], stamp_ns):
                    node.player.publishers[camera].publish(message)
        if (exit_status := node.process.poll()) is not None:
            raise RasodError(f"the node exited with status {exit_status} under '{fault_name}'")
        # Shared pages are excluded: the kernel may evict them at any time, which would mask a leak.
        memory_info = process.memory_info()
        results.private_memory_bytes.append(memory_info.rss - memory_info.shared)
        results.episodes.append(
            FaultEpisode(
                fault_name,
                affected_cameras,
                CAMERA_FAULTS[fault_name].expected_state,
                start_seconds,
                get_elapsed_seconds(),
                node.diagnostics,
                is_misaligned=fault_name == MISALIGNMENT_FAULT,
            )
        )
