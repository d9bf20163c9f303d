"""The topic names that the node subscribes to.

rclpy applies the remapping rules to every name that it is passed, including an already resolved
one. The names returned here are therefore unresolved.
"""

from typing import NamedTuple

from rclpy.node import Node

from rasod_ros.imaging.transports import TRANSPORTS, remove_transport_suffix
from rasod_ros.imaging.types import CAMERAS, Camera


class InputTopics(NamedTuple):
    """The names of one camera's topics."""

    image: str
    compressed_image: str
    camera_info: str


def get_input_topics(node: Node, camera: Camera) -> InputTopics:
    """Return the names that `node` must pass to rclpy to subscribe to `camera`.

    A topic without a remapping rule of its own follows the image topic, as in image_transport.
    """
    default_topics = _get_default_topics(camera)
    resolved_image = node.resolve_topic_name(default_topics.image)
    camera_namespace = remove_transport_suffix(resolved_image).rpartition("/")[0]

    def select_topic(default_topic: str, derived_topic: str) -> str:
        return default_topic if _is_remapped(node, default_topic) else derived_topic

    return InputTopics(
        default_topics.image,
        select_topic(default_topics.compressed_image, f"{resolved_image}/compressed"),
        select_topic(default_topics.camera_info, f"{camera_namespace}/camera_info"),
    )


def list_image_topics(node: Node, camera: Camera) -> list[str]:
    """Return the image topic of `camera` and its compressed variants, in order of preference."""
    topics = get_input_topics(node, camera)
    resolved_image = node.resolve_topic_name(topics.image)
    variants = {transport: f"{resolved_image}/{transport}" for transport in TRANSPORTS}
    variants["compressed"] = topics.compressed_image
    # zstd keeps the 16 bits of raw thermal, which the default JPEG does not.
    lossless_variants = [variants.pop("zstd")] if camera == "thermal" else []
    return [topics.image, *lossless_variants, *variants.values()]


def find_required_remappings(node: Node) -> list[str]:
    """Return the FROM:=TO rules that `node` lacks to keep the two cameras' topics separate.

    With `rgb/image_raw:=/thermal/image_raw thermal/camera_info:=/ir/info`, the name derived for
    RGB is /thermal/camera_info, which the second rule would redirect to the other camera. Only a
    rule that targets that name can reach it. The list is empty unless such a collision exists.
    """
    remapped_inputs = {
        node.resolve_topic_name(topic, only_expand=True)
        for camera in CAMERAS
        for topic in _get_default_topics(camera)
        if _is_remapped(node, topic)
    }
    return [
        f"{default_topic}:={topic}"
        for camera in CAMERAS
        for default_topic, topic in zip(
            _get_default_topics(camera), get_input_topics(node, camera), strict=True
        )
        if topic in remapped_inputs
    ]


def _get_default_topics(camera: Camera) -> InputTopics:
    image = f"{camera}/image_raw"
    return InputTopics(image, f"{image}/compressed", f"{camera}/camera_info")


def _is_remapped(node: Node, topic: str) -> bool:
    return node.resolve_topic_name(topic) != node.resolve_topic_name(topic, only_expand=True)
