"""The demo: a source through the node over DDS, recorded as a video and summarized."""

import contextlib
import itertools
import queue
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Image as ImageMessage
from tqdm import tqdm

from rasod_ros.data.source import Source, SourceFrame
from rasod_ros.data.video import VideoWriter
from rasod_ros.errors import RasodError
from rasod_ros.imaging.decoding import decode_image_message
from rasod_ros.imaging.normalization import ThermalNormalizer, normalize_rgb
from rasod_ros.imaging.types import CAMERAS, Image
from rasod_ros.pipeline.overlay import draw_caption
from rasod_ros.pipeline.topics import OVERLAY_TOPIC, RELIABILITY_TOPIC
from rasod_ros.ros.messages import parse_diagnostic_array
from rasod_ros.ros.tools.node_process import start_node_process
from rasod_ros.ros.tools.player import limit_rate
from rasod_ros.sensors.frames import get_stamp_ns
from rasod_ros.utils.files import atomic_write
from rasod_ros.utils.percentiles import compute_percentile

_PANEL_SIZE = (320, 240)
# Bounds both the frames that await an overlay and the overlays that await encoding.
_MAX_PENDING_FRAME_COUNT = 60
_DRAIN_DELAY_SECONDS = 0.3


class _ReliabilitySample(NamedTuple):
    description: str
    rgb: float
    thermal: float


def record_demo(source: Source, output_path: Path, node_arguments: Sequence[str]) -> str:
    """Play `source` through a node started with `node_arguments`, and return a text summary.

    Writes the video to `output_path`. Raises `RasodError` if the node publishes no overlay.
    """
    frames_by_stamp: dict[int, SourceFrame] = {}
    latencies_ms: list[float] = []
    reliability_samples: list[_ReliabilitySample] = []
    target_ids: list[object] = []
    overlays: queue.Queue[tuple[SourceFrame, Any] | None] = queue.Queue(_MAX_PENDING_FRAME_COUNT)
    recording_stopped = threading.Event()

    def on_overlay(message: Any) -> None:
        # A later overlay cannot be written to the video, so the summary must not count it.
        if recording_stopped.is_set():
            return
        latencies_ms.append((time.time_ns() - get_stamp_ns(message)) / 1e6)
        if frame := frames_by_stamp.get(get_stamp_ns(message)):
            with contextlib.suppress(queue.Full):
                overlays.put_nowait((frame, message))

    def on_reliability(message: Any) -> None:
        statuses = parse_diagnostic_array(message)
        target_ids.append(statuses["target"].values.get("id"))
        if frame := frames_by_stamp.get(get_stamp_ns(message)):
            rgb, thermal = (
                float(statuses[camera].format_values()["reliability"]) for camera in CAMERAS
            )
            reliability_samples.append(_ReliabilitySample(frame.description, rgb, thermal))

    with (
        atomic_write(output_path) as temporary_path,
        VideoWriter(temporary_path, source.rate_hz) as video_writer,
        ThreadPoolExecutor(1) as executor,
        start_node_process(node_arguments) as node,
    ):
        node.subscribe(OVERLAY_TOPIC, ImageMessage, on_overlay)
        node.subscribe(RELIABILITY_TOPIC, DiagnosticArray, on_reliability)
        node.wait_until_ready()
        video_future = executor.submit(_write_video, overlays, video_writer)
        start_seconds, sent_count = time.monotonic(), 0
        try:
            frames = limit_rate(source, source.rate_hz)
            for frame in tqdm(frames, total=len(source), unit="frame", leave=False, disable=None):
                stamp_ns = time.time_ns()
                frames_by_stamp[stamp_ns] = frame
                node.player.publish_frame(frame, stamp_ns)
                sent_count += 1
                if len(frames_by_stamp) > _MAX_PENDING_FRAME_COUNT:
                    del frames_by_stamp[next(iter(frames_by_stamp))]
            duration_seconds = time.monotonic() - start_seconds + 1 / source.rate_hz
            time.sleep(_DRAIN_DELAY_SECONDS)
        finally:
            recording_stopped.set()
            if not video_future.done():
                overlays.put(None)
        video_future.result()
        inference_values = node.inference_values
        if not latencies_ms:
            raise RasodError(
                f"the node published no output for {sent_count} frames; see its log above"
            )
    lines = [
        *_format_performance(inference_values, latencies_ms, sent_count, duration_seconds),
        _format_targets(target_ids),
        *_format_reliability(reliability_samples),
        f"Video      {output_path}",
    ]
    return "\n".join(lines)


def compose_video_frame(frame: SourceFrame, overlay: Image) -> Image:
    """Return a BGR image with both cameras of `frame` on the left and `overlay` on the right."""
    width, height = _PANEL_SIZE
    rgb_panel: Image = np.zeros((height, width, 3), np.uint8)
    thermal_panel = rgb_panel
    if frame.rgb is not None:
        rgb_panel = cv2.resize(normalize_rgb(frame.rgb), _PANEL_SIZE)
        rgb_panel = cv2.cvtColor(rgb_panel, cv2.COLOR_RGB2BGR)
    if frame.thermal is not None:
        thermal_panel = cv2.resize(ThermalNormalizer()(frame.thermal), _PANEL_SIZE)
        thermal_panel = cv2.applyColorMap(thermal_panel, cv2.COLORMAP_INFERNO)
    overlay_panel = cv2.resize(overlay, (2 * width, 2 * height))
    image = np.hstack([np.vstack([rgb_panel, thermal_panel]), overlay_panel])
    draw_caption(image[:height], "RGB")
    draw_caption(image[height:], "thermal")
    if frame.description:
        draw_caption(image[:, width:], f"Generated scene: {frame.description}", line_index=15)
    return image


def _write_video(
    overlays: "queue.Queue[tuple[SourceFrame, Any] | None]", video_writer: VideoWriter
) -> None:
    for frame, message in iter(overlays.get, None):
        overlay = cv2.cvtColor(decode_image_message(message), cv2.COLOR_RGB2BGR)
        video_writer.write_frame(compose_video_frame(frame, overlay))


def _format_performance(
    inference_values: Mapping[str, str],
    latencies_ms: Sequence[float],
    sent_count: int,
    duration_seconds: float,
) -> list[str]:
    output_count = len(latencies_ms)
    p50_ms, p99_ms = (compute_percentile(latencies_ms, percent) for percent in (50, 99))
    return [
        f"Backend    {inference_values['backend']} {inference_values['precision']}",
        f"Rate       {output_count / duration_seconds:.1f} Hz; "
        f"{output_count} of {sent_count} frames answered",
        f"Latency    {p50_ms:.0f} ms median, {p99_ms:.0f} ms p99, "
        "from camera topic to overlay topic",
    ]


def _format_targets(target_ids: Sequence[object]) -> str:
    present_ids = list(filter(None, target_ids))
    change_count = sum(
        previous_id != next_id for previous_id, next_id in itertools.pairwise(present_ids)
    )
    return (
        f"Target     in {len(present_ids)} of {len(target_ids)} outputs; "
        f"its ID changed {change_count} times"
    )


def _format_reliability(samples: Sequence[_ReliabilitySample]) -> list[str]:
    lines = [f"{'Reliability':<33}RGB   thermal"]
    for description, group in itertools.groupby(samples, key=lambda sample: sample.description):
        rgb, thermal = np.mean([(sample.rgb, sample.thermal) for sample in group], axis=0)
        lines.append(f"  {description or 'all frames':<31}{rgb:.2f}  {thermal:.2f}")
    return lines
