"""A bag of a source's cameras, and of the messages that the node would publish for them."""

import math
from collections import deque
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import cv2
from rosbags.typesys import get_types_from_msg

from rasod_ros.data.bag.messages import get_typestore, make_message
from rasod_ros.data.bag.writer import BagWriter
from rasod_ros.data.source import Source
from rasod_ros.offline.bag_topics import CAMERA_TOPICS, DIAGNOSTICS_TOPIC, RELIABILITY_VALUE_TOPICS
from rasod_ros.offline.runner import ProcessedFrame
from rasod_ros.parameters import Parameters
from rasod_ros.pipeline.messages import MessageBuilder
from rasod_ros.pipeline.output_messages import iter_output_messages
from rasod_ros.sensors.frames import NANOSECONDS_PER_SECOND, Header
from rasod_ros.sensors.status import DiagnosticsRateLimiter, Status

# The typestore of rosbags contains only the core ROS types.
_VISION_MSGS_DEFINITIONS = {
    "Point2D": "float64 x\nfloat64 y",
    "Pose2D": "vision_msgs/Point2D position\nfloat64 theta",
    "BoundingBox2D": "vision_msgs/Pose2D center\nfloat64 size_x\nfloat64 size_y",
    "ObjectHypothesis": "string class_id\nfloat64 score",
    "ObjectHypothesisWithPose": (
        "ObjectHypothesis hypothesis\ngeometry_msgs/PoseWithCovariance pose"
    ),
    "Detection2D": (
        "std_msgs/Header header\nObjectHypothesisWithPose[] results\nBoundingBox2D bbox\nstring id"
    ),
    "Detection2DArray": "std_msgs/Header header\nDetection2D[] detections",
    "BoundingBox3D": "geometry_msgs/Pose center\ngeometry_msgs/Vector3 size",
    "Detection3D": (
        "std_msgs/Header header\nObjectHypothesisWithPose[] results\nBoundingBox3D bbox\nstring id"
    ),
    "Detection3DArray": "std_msgs/Header header\nDetection3D[] detections",
}


class OutputBagWriter:
    """A context manager that writes `topics`, from `select_bag_topics`, to a new bag at `path`.

    Log times are on the clock of `source`, so that both bags can be played together. Nothing is
    created before the context is entered.
    """

    def __init__(
        self, path: Path, source: Source, parameters: Parameters, topics: Collection[str]
    ) -> None:
        self._path, self._parameters = path, parameters
        self._camera_info = source.get_camera_info("rgb")
        self._topics = topics
        self._builder = MessageBuilder(make_message)
        self._rate_limiter = DiagnosticsRateLimiter()
        self._pending_diagnostics: deque[tuple[int, dict[str, Status]]] = deque()
        if parameters.detections:
            for name, definition in _VISION_MSGS_DEFINITIONS.items():
                get_typestore().register(get_types_from_msg(definition, f"vision_msgs/msg/{name}"))

    def __enter__(self) -> "OutputBagWriter":
        self._writer = BagWriter(self._path).__enter__()
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        try:
            if exception_type is None:
                self._flush_diagnostics(math.inf)
        finally:
            self._writer.__exit__()

    def queue_diagnostics(self, now_seconds: float, statuses: dict[str, Status]) -> None:
        """Queue `statuses` for `/diagnostics` at the rig's time `now_seconds`, rate-limited.

        It may be called from another thread than `write_frame`.
        """
        if DIAGNOSTICS_TOPIC in self._topics and self._rate_limiter.should_publish(
            statuses, now_seconds
        ):
            named_statuses = {f"rasod: {name}": status for name, status in statuses.items()}
            log_time_ns = round(now_seconds * NANOSECONDS_PER_SECOND)
            self._pending_diagnostics.append((log_time_ns, named_statuses))

    def write_frame(self, frame: ProcessedFrame) -> None:
        """Write the queued diagnostics that precede `frame`, and then its output messages."""
        log_time_ns = round(frame.output.pair.time_seconds * NANOSECONDS_PER_SECOND)
        self._flush_diagnostics(log_time_ns)
        # Building all messages first keeps the window for a partially written frame short.
        messages = list(
            iter_output_messages(
                self._builder,
                frame.output,
                topics=self._topics,
                camera_models=frame.camera_models,
                parameters=self._parameters,
                camera_info=self._camera_info,
            )
        )
        messages += self._iter_camera_messages(frame)
        for topic, message in messages:
            self._writer.write_message(f"/{topic}", message, log_time_ns)

    def _iter_camera_messages(self, frame: ProcessedFrame) -> Iterator[tuple[str, Any]]:
        """Yield each camera's normalized image as JPEG, and its reliability as a number."""
        for camera, topic in CAMERA_TOPICS.items():
            if topic in self._topics and (camera_frame := getattr(frame.output.pair, camera)):
                conversion = cv2.COLOR_RGB2BGR if camera == "rgb" else cv2.COLOR_GRAY2BGR
                image = cv2.cvtColor(camera_frame.image, conversion)
                yield topic, self._builder.build_compressed_image(image, camera_frame.header)
        for camera, topic in RELIABILITY_VALUE_TOPICS.items():
            if topic in self._topics:
                reliability = getattr(frame.output.result.reliability, camera)
                yield topic, make_message("std_msgs/msg/Float32", data=reliability)

    def _flush_diagnostics(self, end_ns: float) -> None:
        while self._pending_diagnostics and self._pending_diagnostics[0][0] <= end_ns:
            log_time_ns, statuses = self._pending_diagnostics.popleft()
            message = self._builder.build_diagnostics(statuses, Header(log_time_ns, ""))
            self._writer.write_message(f"/{DIAGNOSTICS_TOPIC}", message, log_time_ns)
