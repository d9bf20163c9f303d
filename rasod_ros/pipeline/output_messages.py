"""The output messages of one frame, for the node's publishers and for the output bag."""

from collections.abc import Collection, Iterator
from typing import Any

from rasod_ros.imaging.camera_model import CameraModels
from rasod_ros.parameters import Parameters
from rasod_ros.pipeline.frame_pipeline import FrameOutput
from rasod_ros.pipeline.messages import MessageBuilder
from rasod_ros.pipeline.object_messages import ObjectMessageBuilder
from rasod_ros.pipeline.topics import (
    CAMERA_INFO_TOPIC,
    COMPRESSED_SUFFIX,
    DETECTIONS_3D_TOPIC,
    DETECTIONS_TOPIC,
    IMAGE_TOPICS,
    MARKERS_TOPIC,
    RELIABILITY_TOPIC,
    TARGET_POINT_TOPIC,
    TARGET_TOPIC,
)
from rasod_ros.tracking.results import TrackingResult

_OBJECT_TOPICS = frozenset(
    {DETECTIONS_TOPIC, TARGET_POINT_TOPIC, DETECTIONS_3D_TOPIC, MARKERS_TOPIC}
)


def iter_output_messages(
    builder: MessageBuilder,
    frame_output: FrameOutput,
    *,
    topics: Collection[str],
    camera_models: CameraModels,
    parameters: Parameters,
    camera_info: Any | None,
) -> Iterator[tuple[str, Any]]:
    """Yield `(topic, message)` for `frame_output`, building each message only when requested.

    Args:
        builder: Instantiates the messages.
        frame_output: The frame to describe. Every message gets its pair's header.
        topics: The relative topic names to build. Other topics cost no computation.
        camera_models: Without an applicable RGB model, camera info and target are skipped.
        parameters: The thresholds and the `undistort` setting.
        camera_info: The RGB camera's CameraInfo message, or None.
    """
    header, undistorted = frame_output.pair.header, parameters.undistort
    for topic, image_topic in IMAGE_TOPICS.items():
        compressed_topic = topic + COMPRESSED_SUFFIX
        if topic not in topics and compressed_topic not in topics:
            continue
        image = image_topic.render(frame_output, parameters)
        if topic in topics:
            yield topic, builder.build_image(image, header, image_topic.encoding)
        if compressed_topic in topics:
            yield compressed_topic, builder.build_compressed_image(image, header)
    camera_model = frame_output.get_camera_model(camera_models)
    if CAMERA_INFO_TOPIC in topics and camera_model is not None and camera_info is not None:
        output_info = builder.build_camera_info(
            camera_info, camera_model, header, undistorted=undistorted
        )
        yield CAMERA_INFO_TOPIC, output_info
    if RELIABILITY_TOPIC in topics:
        yield RELIABILITY_TOPIC, builder.build_diagnostics(frame_output.get_statuses(), header)
    if TARGET_TOPIC in topics:
        ray = frame_output.compute_target_ray(camera_models, undistorted=undistorted)
        if ray is not None:
            yield TARGET_TOPIC, builder.build_vector(ray, header)
    if not _OBJECT_TOPICS.isdisjoint(topics):
        object_builder = ObjectMessageBuilder(builder, header)
        yield from _iter_object_messages(object_builder, frame_output.tracking, topics)


def _iter_object_messages(
    builder: ObjectMessageBuilder, tracking: TrackingResult, topics: Collection[str]
) -> Iterator[tuple[str, Any]]:
    if DETECTIONS_TOPIC in topics:
        yield DETECTIONS_TOPIC, builder.build_detections(tracking.objects)
    if not tracking.has_depth:
        return
    if TARGET_POINT_TOPIC in topics and tracking.target and tracking.target.position:
        yield TARGET_POINT_TOPIC, builder.build_point(tracking.target.position)
    if DETECTIONS_3D_TOPIC in topics:
        yield DETECTIONS_3D_TOPIC, builder.build_detections_3d(tracking.objects)
    if MARKERS_TOPIC in topics:
        yield MARKERS_TOPIC, builder.build_markers(tracking)
