"""The output topics: their relative names, message types and image renderers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from rasod_ros.imaging.types import Image
from rasod_ros.parameters import Parameters
from rasod_ros.pipeline.frame_pipeline import FrameOutput
from rasod_ros.pipeline.overlay import draw_overlay

OVERLAY_TOPIC = "saliency/overlay"
CAMERA_INFO_TOPIC = "saliency/camera_info"
RELIABILITY_TOPIC = "saliency/reliability"
TARGET_TOPIC = "saliency/target"
TARGET_POINT_TOPIC = "saliency/target/point"
DETECTIONS_TOPIC = "saliency/detections"
DETECTIONS_3D_TOPIC = "saliency/detections_3d"
MARKERS_TOPIC = "saliency/markers"
COMPRESSED_SUFFIX = "/compressed"
"""Appended to an image topic, it names the CompressedImage form of that topic."""


@dataclass(frozen=True)
class ImageTopicSpec:
    """The sensor_msgs encoding of an image topic, and the function that renders its image."""

    encoding: str
    render: Callable[[FrameOutput, Parameters], Image]


def _render_map(map_name: str, frame_output: FrameOutput, _parameters: Parameters) -> Image:
    return frame_output.result.compute_uint8_map(map_name)


def _render_mask(frame_output: FrameOutput, parameters: Parameters) -> Image:
    return frame_output.result.compute_mask(parameters.mask_threshold)


def _render_overlay(frame_output: FrameOutput, parameters: Parameters) -> Image:
    rgb_frame, result = frame_output.pair.rgb, frame_output.result
    rgb = rgb_frame.image if rgb_frame and not result.inputs.undistorted else None
    return draw_overlay(
        result,
        rgb,
        frame_output.tracking,
        mask_threshold=parameters.mask_threshold,
        reliability_warn=parameters.reliability_warn,
    )


IMAGE_TOPICS = {
    "saliency": ImageTopicSpec("mono8", partial(_render_map, "saliency")),
    "saliency/uncertainty": ImageTopicSpec("mono8", partial(_render_map, "uncertainty")),
    "saliency/uncertainty/rgb": ImageTopicSpec("mono8", partial(_render_map, "rgb_uncertainty")),
    "saliency/uncertainty/thermal": ImageTopicSpec(
        "mono8", partial(_render_map, "thermal_uncertainty")
    ),
    "saliency/modality_weight": ImageTopicSpec("mono8", partial(_render_map, "modality_weight")),
    "saliency/mask": ImageTopicSpec("mono8", _render_mask),
    OVERLAY_TOPIC: ImageTopicSpec("bgr8", _render_overlay),
}


def get_output_message_types(*, detections: bool) -> dict[str, str]:
    """Return the message type of each output topic; `detections` adds those of vision_msgs."""
    message_types = dict.fromkeys(IMAGE_TOPICS, "sensor_msgs/msg/Image") | {
        CAMERA_INFO_TOPIC: "sensor_msgs/msg/CameraInfo",
        RELIABILITY_TOPIC: "diagnostic_msgs/msg/DiagnosticArray",
        TARGET_TOPIC: "geometry_msgs/msg/Vector3Stamped",
        TARGET_POINT_TOPIC: "geometry_msgs/msg/PointStamped",
        MARKERS_TOPIC: "visualization_msgs/msg/MarkerArray",
    }
    for topic in IMAGE_TOPICS:
        message_types[topic + COMPRESSED_SUFFIX] = "sensor_msgs/msg/CompressedImage"
    if detections:
        message_types[DETECTIONS_TOPIC] = "vision_msgs/msg/Detection2DArray"
        message_types[DETECTIONS_3D_TOPIC] = "vision_msgs/msg/Detection3DArray"
    return message_types
