"""Detection of a live camera on the topics of a player, whose frames a robot would act on."""

from collections.abc import Iterable

from rclpy.node import Node

from rasod_ros.errors import SettingsError
from rasod_ros.imaging.types import Camera


def check_no_other_publishers(node: Node, cameras: Iterable[Camera]) -> None:
    """Raise `SettingsError` if anything but `node` publishes the images of one of `cameras`.

    Both the raw and the compressed topic count, after remapping. Call it after DDS discovery.
    """
    published_topics = [publisher.topic_name for publisher in node.publishers]
    for camera in cameras:
        raw_topic = node.resolve_topic_name(f"{camera}/image_raw")
        remapped_topic = node.resolve_topic_name(f"{camera}/image_raw/compressed")
        for topic in (raw_topic, f"{raw_topic}/compressed", remapped_topic):
            if node.count_publishers(topic) > published_topics.count(topic):
                raise SettingsError(
                    f"{topic} already has a publisher, such as a live camera; use another "
                    "namespace or ROS_DOMAIN_ID, or add --force (launch: force:=true)"
                )
