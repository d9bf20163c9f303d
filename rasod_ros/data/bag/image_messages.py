"""Reading of a bag's image topics with their video packets decoded to Image messages."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from rasod_ros.data.bag.messages import IMAGE_TYPE, Record, get_header, make_image_message
from rasod_ros.data.bag.reader import BagReader
from rasod_ros.errors import FrameError
from rasod_ros.imaging.decoding import decode_image_message
from rasod_ros.imaging.video_decoding import VideoDecoder
from rasod_ros.parameters import Palette
from rasod_ros.sensors.frames import NANOSECONDS_PER_SECOND

# How far before the selection video packets are decoded, to include their keyframe.
_PREROLL_NS = 10 * NANOSECONDS_PER_SECOND


def iter_image_messages(
    reader: BagReader,
    topics: Collection[str],
    start_ns: int,
    stop_ns: int,
    thermal_palettes: Mapping[str, Palette],
) -> Iterator[tuple[Record, Any]]:
    """Yield as `BagReader.iter_messages` does, with an Image in place of each video packet.

    `thermal_palettes` has an entry for each thermal topic. A packet that cannot be decoded is
    skipped and added to the reader's errors.
    """
    decoders = {topic: VideoDecoder() for topic in topics if reader.topics[topic].is_video}
    preroll_start_ns = max(start_ns - _PREROLL_NS, 0) if decoders else start_ns
    for record, message in reader.iter_messages(topics, preroll_start_ns, stop_ns):
        is_selected = record.log_time_ns >= start_ns
        if decoder := decoders.get(record.topic):
            try:
                if (message := decoder.unpack_message(message)) is None or not is_selected:
                    continue
                image = decode_image_message(message, thermal_palettes.get(record.topic))
                message = make_image_message(image, get_header(message))
            except FrameError as error:
                if is_selected:
                    reader.report_read_error(f"frames of {record.topic} were skipped: {error}")
                continue
        if is_selected:
            yield record, message


def get_image_message_type(reader: BagReader, topic: str) -> str:
    """Return the type of the messages that `iter_image_messages` yields for `topic`."""
    topic_info = reader.topics[topic]
    return IMAGE_TYPE if topic_info.is_video else topic_info.message_type
