"""Builders of real bags in every storage format. A record is (topic, log seconds, message)."""

import dataclasses

import lz4.frame
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from rasod_ros.data.synthetic import SyntheticScene
from tests.helpers.messages import MESSAGE_TYPES, make_header, make_image_message

RGB_TOPIC, THERMAL_TOPIC, MASK_TOPIC = "/front/color/image_raw", "/boson/image_raw", "/ground_truth"
EPOCH_SECONDS = 1000
IMAGE_SIZE = (160, 120)
TYPESTORE = get_typestore(Stores.ROS2_JAZZY)
SCENE = SyntheticScene(IMAGE_SIZE, inject_failures=False)


def make_scene_messages(
    frame_count,
    *,
    rate_hz=30,
    mask_indices=(),
    get_thermal_index=lambda index: index,
    start_index=0,
):
    """Return records in which frame `index` shows `SCENE[2 * index]`.

    `get_thermal_index` maps a frame index to that of the thermal image, or to None to omit it.
    """
    records = []
    for index in range(start_index, start_index + frame_count):
        stamp_seconds, thermal_index = EPOCH_SECONDS + index / rate_hz, get_thermal_index(index)
        images = {
            RGB_TOPIC: SCENE[2 * index].rgb,
            THERMAL_TOPIC: None if thermal_index is None else SCENE[2 * thermal_index].thermal,
            MASK_TOPIC: SCENE[2 * index].mask * np.uint8(255) if index in mask_indices else None,
        }
        for delay_ms, (topic, image) in enumerate(images.items(), 1):
            if image is not None:
                frame_id = topic.split("/")[1]
                message = make_image_message(image, stamp_seconds=stamp_seconds, frame_id=frame_id)
                records.append((topic, stamp_seconds + delay_ms / 1000, message))
    return records


def make_camera_info(distortion=(0.0,) * 5, size=IMAGE_SIZE):
    """Return a plumb_bob CameraInfo whose focal length equals the image width."""
    width, height = size
    camera_matrix = np.array([[width, 0, width / 2], [0, width, height / 2], [0, 0, 1.0]])
    return MESSAGE_TYPES["sensor_msgs/msg/CameraInfo"](
        header=make_header(EPOCH_SECONDS),
        height=height,
        width=width,
        distortion_model="plumb_bob",
        d=np.array(distortion),
        k=camera_matrix.ravel(),
        r=np.eye(3).ravel(),
        p=np.c_[camera_matrix, np.zeros(3)].ravel(),
        binning_x=0,
        binning_y=0,
        roi=MESSAGE_TYPES["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False),
    )


def restamp_messages(messages, topic, transform_stamp):
    """Apply `transform_stamp` to each header stamp of `topic`, in seconds."""

    def restamp_message(message):
        stamp = message.header.stamp
        header = make_header(transform_stamp(stamp.sec + stamp.nanosec / 1e9))
        return dataclasses.replace(message, header=header)

    return [
        (name, log_seconds, restamp_message(message) if name == topic else message)
        for name, log_seconds, message in messages
    ]


def write_bag(path, messages, storage="mcap", compression=""):
    """Write a bag with `storage` mcap, sqlite3 or ros1, and return its directory or file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if storage == "ros1":
        path, typestore = path.with_suffix(".bag"), get_typestore(Stores.ROS1_NOETIC)
        writer = rosbag1.Writer(path)
        if compression:
            writer.set_compression(writer.CompressionFormat[compression.upper()])
    else:
        typestore = TYPESTORE
        writer = rosbag2.Writer(
            path, version=8, storage_plugin=rosbag2.StoragePlugin[storage.upper()]
        )
        if compression and compression != "lz4":
            mode = "storage" if compression == "zstd" else compression
            writer.set_compression(
                rosbag2.CompressionMode[mode.upper()], rosbag2.CompressionFormat.ZSTD
            )
    connections = {}
    with writer:
        if storage == "mcap" and compression == "lz4":
            writer.storage.compression, writer.storage.compressor = "lz4", lz4.frame.compress
        for topic, log_seconds, message in sorted(messages, key=lambda record: record[1]):
            message_type = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message_type, typestore=typestore)
            data = TYPESTORE.serialize_cdr(message, message_type)
            data = TYPESTORE.cdr_to_ros1(data, message_type) if storage == "ros1" else data
            writer.write(connections[topic], round(log_seconds * 1e9), data)
    return path


def get_storage_path(bag_path):
    """Return the first storage file of the bag at `bag_path`."""
    if bag_path.is_file():
        return bag_path
    return next(path for path in sorted(bag_path.iterdir()) if path.suffix != ".yaml")


def read_bag(path):
    """Return each topic's messages, decoded by rosbags from the bag's embedded definitions."""
    messages_by_topic = {}
    with AnyReader([path]) as reader:
        for connection, _, data in reader.messages():
            message = reader.deserialize(data, connection.msgtype)
            messages_by_topic.setdefault(connection.topic, []).append(message)
    return messages_by_topic
