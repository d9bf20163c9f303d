"""Construction of the messages that describe tracks: 2D and 3D detections, and RViz markers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rasod_ros.pipeline.messages import MessageBuilder
from rasod_ros.pipeline.overlay import format_label, get_track_color
from rasod_ros.sensors.frames import Header
from rasod_ros.tracking.results import TrackedObject, TrackingResult, Vector3

_DETECTION_CLASS_ID = "salient"
_ORIGIN = (0.0, 0.0, 0.0)
# Constants of visualization_msgs/Marker.
_CUBE, _TEXT_VIEW_FACING, _ADD, _DELETE_ALL = 1, 9, 0, 3
_MARKER_LIFETIME_SECONDS = 1
# RViz warns about a scale of 0, which a flat surface would have.
_MIN_MARKER_SIZE_M = 0.02
_LABEL_HEIGHT_M = 0.15
_BOX_OPACITY = 0.4


class ObjectMessageBuilder:
    """Converts tracks to messages with `header`, which the factory of `builder` instantiates."""

    def __init__(self, builder: MessageBuilder, header: Header) -> None:
        self._make_message, self._header = builder.make_message, builder.build_header(header)

    def build_detections(self, objects: Sequence[TrackedObject]) -> Any:
        """Return a vision_msgs/Detection2DArray with one detection per element of `objects`."""
        detections = [
            self._build_detection(
                "Detection2D", tracked_object, self._build_box_2d(*tracked_object.box)
            )
            for tracked_object in objects
        ]
        return self._make_message(
            "vision_msgs/msg/Detection2DArray", header=self._header, detections=detections
        )

    def build_detections_3d(self, objects: Sequence[TrackedObject]) -> Any:
        """Return a vision_msgs/Detection3DArray of the `objects` that have a valid depth."""
        detections = []
        for tracked_object in objects:
            if tracked_object.box_3d is not None:
                box = self._make_message(
                    "vision_msgs/msg/BoundingBox3D",
                    center=self._build_pose(tracked_object.box_3d.centre),
                    size=self._build_xyz("Vector3", tracked_object.box_3d.size),
                )
                detections.append(self._build_detection("Detection3D", tracked_object, box))
        return self._make_message(
            "vision_msgs/msg/Detection3DArray", header=self._header, detections=detections
        )

    def build_point(self, position: Vector3) -> Any:
        """Return a geometry_msgs/PointStamped at `position`."""
        point = self._build_xyz("Point", position)
        return self._make_message(
            "geometry_msgs/msg/PointStamped", header=self._header, point=point
        )

    def build_markers(self, tracking: TrackingResult) -> Any:
        """Return a MarkerArray that replaces all markers with `tracking`'s boxes and labels."""
        markers = [self._build_marker("", 0, _ORIGIN, _ORIGIN, (0, 0, 0), action=_DELETE_ALL)]
        for tracked_object in tracking.objects:
            if tracked_object.box_3d is None:
                continue
            color = get_track_color(tracked_object, tracking)
            (x, y, z), size = (
                tracked_object.box_3d.centre,
                np.maximum(tracked_object.box_3d.size, _MIN_MARKER_SIZE_M),
            )
            label_position = (x, y - size[1] / 2 - _LABEL_HEIGHT_M, z)
            label_size, label = (_LABEL_HEIGHT_M,) * 3, format_label(tracked_object, tracking)
            markers += [
                self._build_marker(
                    "boxes", tracked_object.track_id, (x, y, z), size.tolist(), color
                ),
                self._build_marker(
                    "labels", tracked_object.track_id, label_position, label_size, color, text=label
                ),
            ]
        return self._make_message("visualization_msgs/msg/MarkerArray", markers=markers)

    def _build_detection(self, type_name: str, tracked_object: TrackedObject, box: Any) -> Any:
        hypothesis = self._make_message(
            "vision_msgs/msg/ObjectHypothesisWithPose",
            hypothesis=self._make_message(
                "vision_msgs/msg/ObjectHypothesis",
                class_id=_DETECTION_CLASS_ID,
                score=tracked_object.score,
            ),
            pose=self._make_message(
                "geometry_msgs/msg/PoseWithCovariance",
                pose=self._build_pose(tracked_object.position or _ORIGIN),
                covariance=np.zeros(36),
            ),
        )
        return self._make_message(
            f"vision_msgs/msg/{type_name}",
            header=self._header,
            results=[hypothesis],
            bbox=box,
            id=str(tracked_object.track_id),
        )

    def _build_box_2d(self, left: float, top: float, width: float, height: float) -> Any:
        position = self._make_message(
            "vision_msgs/msg/Point2D", x=left + width / 2, y=top + height / 2
        )
        center = self._make_message("vision_msgs/msg/Pose2D", position=position, theta=0.0)
        return self._make_message(
            "vision_msgs/msg/BoundingBox2D", center=center, size_x=width, size_y=height
        )

    def _build_marker(
        self,
        namespace: str,
        marker_id: int,
        position: Sequence[float],
        size: Sequence[float],
        bgr: tuple[int, int, int],
        *,
        text: str = "",
        action: int = _ADD,
    ) -> Any:
        blue, green, red = (level / 255 for level in bgr)
        make_message, no_data = self._make_message, np.empty(0, np.uint8)
        return make_message(
            "visualization_msgs/msg/Marker",
            header=self._header,
            ns=namespace,
            id=marker_id,
            type=_TEXT_VIEW_FACING if text else _CUBE,
            action=action,
            pose=self._build_pose(position),
            scale=self._build_xyz("Vector3", size),
            color=make_message(
                "std_msgs/msg/ColorRGBA", r=red, g=green, b=blue, a=1.0 if text else _BOX_OPACITY
            ),
            lifetime=make_message(
                "builtin_interfaces/msg/Duration", sec=_MARKER_LIFETIME_SECONDS, nanosec=0
            ),
            frame_locked=False,
            points=[],
            colors=[],
            texture_resource="",
            texture=make_message(
                "sensor_msgs/msg/CompressedImage", header=self._header, format="", data=no_data
            ),
            uv_coordinates=[],
            text=text,
            mesh_resource="",
            mesh_file=make_message("visualization_msgs/msg/MeshFile", filename="", data=no_data),
            mesh_use_embedded_materials=False,
        )

    def _build_pose(self, position: Sequence[float]) -> Any:
        return self._make_message(
            "geometry_msgs/msg/Pose",
            position=self._build_xyz("Point", position),
            orientation=self._build_xyz("Quaternion", _ORIGIN, w=1.0),
        )

    def _build_xyz(self, type_name: str, values: Sequence[float], **fields: float) -> Any:
        x, y, z = map(float, values)
        return self._make_message(f"geometry_msgs/msg/{type_name}", x=x, y=y, z=z, **fields)
