"""What an image message reveals without being decoded."""

from typing import Any, NamedTuple

from rasod_ros.imaging.video_decoding import is_video_packet

_EXCERPT_BYTES = 256


class MessageSummary(NamedTuple):
    """The fields that describe a message's data, and an excerpt from the middle of that data."""

    layout: tuple[object, ...]
    excerpt: bytes

    def is_successor_of(self, previous: "MessageSummary") -> bool:
        """Return whether the message has the layout of `previous`, and is not a repeat of it."""
        return self.layout == previous.layout and self.excerpt != previous.excerpt


def summarize_message(message: Any) -> MessageSummary | None:
    """Return the summary of `message`, or None for a video packet, which later frames need."""
    data = memoryview(message.data)
    if hasattr(message, "step"):
        size = (message.width, message.height, message.step, data.nbytes)
        layout: tuple[object, ...] = (message.encoding, *size)
    elif not is_video_packet(message):
        layout = (message.format,)
    else:
        return None
    return MessageSummary(layout, bytes(data[len(data) // 2 :][:_EXCERPT_BYTES]))
