"""Reading and writing of video files through PyAV, which is imported on first use."""

import errno
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from rasod_ros.errors import SourceError
from rasod_ros.imaging.types import MAX_PIXELS, Image, check_image_size, get_image_size
from rasod_ros.imaging.video_decoding import convert_video_frame

DEFAULT_RATE_HZ = 30.0
# The largest difference between channels, in 8-bit levels, that a codec adds to gray pixels.
_MAX_GRAY_CHANNEL_SPREAD = 4
# An earlier first timestamp is the encoder's reordering delay, and not a late start.
_MAX_ENCODER_DELAY_SECONDS = 0.21
# The containers whose first timestamp is arbitrary.
_BROADCAST_FORMATS = ("mpegts", "mpeg")
_ENCODER_OPTIONS = {"crf": "20", "preset": "veryfast", "tune": "zerolatency"}
# A file is readable up to its last keyframe if the process is killed, and a plain MP4 otherwise.
_MUXER_OPTIONS = {"flush_packets": "1"}
_MP4_OPTIONS = {"movflags": "frag_keyframe+hybrid_fragmented"}
_KEYFRAME_INTERVAL = 12

IndexedFrame = tuple[int, Callable[[], Image]]
"""A frame's index, and a function that returns its image."""


class VideoReader:
    """Iterates over the frames of the video at `path`: H×W or RGB, of uint8 or uint16.

    Raises:
        SourceError: `path` has no decodable video stream.
        FrameError: The frame size is zero or exceeds the limit.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open_stream() as stream:
            check_image_size(stream.codec_context.width, stream.codec_context.height)
            timestamps = [
                packet.pts
                for packet in _iter_packets(stream)
                if packet.size and not packet.is_discard
            ]
            self.rate_hz = float(stream.average_rate or stream.guessed_rate or DEFAULT_RATE_HZ)
            self.times_seconds = [index / self.rate_hz for index in range(len(timestamps))]
            """The time of each frame since the first."""
            self.start_seconds = 0.0
            """The time of the first frame on the recording's clock."""
            self._indices_by_timestamp: dict[int, int] = {}
            if timestamps and None not in timestamps and len(set(timestamps)) == len(timestamps):
                self._load_timestamps(stream, sorted(timestamps))
            missing_seconds = _get_declared_seconds(stream) - self.duration_seconds
            self.declared_count = len(self) + max(round(missing_seconds * self.rate_hz), 0)
            """The frame count that the container's duration implies; inexact."""

    def __len__(self) -> int:
        return len(self.times_seconds)

    def __iter__(self) -> Iterator[Image]:
        return (load_image() for _, load_image in self.iter_indexed_frames())

    @property
    def duration_seconds(self) -> float:
        """The time from the first frame to the end of the last."""
        return self.times_seconds[-1] + 1 / self.rate_hz if self.times_seconds else 0.0

    def iter_indexed_frames(self) -> Iterator[IndexedFrame]:
        """Yield each decodable frame in presentation order."""
        import av

        index = -1
        with self._open_stream() as stream:
            stream.codec_context.thread_count = 1
            stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
            for packet in _iter_packets(stream):
                frames = []
                with suppress(av.FFmpegError):
                    frames = stream.decode(packet)
                for frame in frames:
                    index = max(self._indices_by_timestamp.get(frame.pts, 0), index + 1)
                    if index < len(self):
                        yield index, partial(_load_upright_image, frame)

    def _load_timestamps(self, stream: Any, timestamps: list[int]) -> None:
        # AVI stores timestamps in decoding order, so they do not identify reordered frames.
        if stream.container.format.name != "avi":
            self._indices_by_timestamp = {stamp: index for index, stamp in enumerate(timestamps)}
        self.times_seconds = [
            float((stamp - timestamps[0]) * stream.time_base) for stamp in timestamps
        ]
        start_seconds = float(timestamps[0] * stream.time_base)
        is_broadcast = stream.container.format.name in _BROADCAST_FORMATS
        if start_seconds > _MAX_ENCODER_DELAY_SECONDS and not is_broadcast:
            self.start_seconds = start_seconds
        if intervals := [later - earlier for earlier, later in pairwise(self.times_seconds)]:
            # The declared rate is more precise than rounded timestamps, unless the rate varies.
            measured_rate_hz = 1 / statistics.median(intervals)
            if abs(measured_rate_hz / self.rate_hz - 1) > 0.05:
                self.rate_hz = measured_rate_hz

    @contextmanager
    def _open_stream(self) -> Iterator[Any]:
        import av

        error = SourceError(f"{self.path} is not an image or a video that FFmpeg can read")
        # FFmpeg cannot interpret an absolute path as a URL, nor follow one in a playlist.
        arguments: dict[str, Any] = {"container_options": {"protocol_whitelist": "file"}}
        if int(av.__version__.partition(".")[0]) < 19:
            # These versions otherwise reject a file whose metadata is not UTF-8.
            arguments["metadata_errors"] = "ignore"
        try:
            container = av.open(str(self.path.resolve()), **arguments)
        except av.FFmpegError:
            raise error from None
        with container:
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise error
            yield stream


def _iter_packets(stream: Any) -> Iterator[Any]:
    """Yield the packets of `stream` up to the first read error, and an empty one at its end."""
    import av

    with suppress(av.FFmpegError):
        yield from stream.container.demux(stream)


def _get_declared_seconds(stream: Any) -> float:
    """Return the duration of `stream` that the header declares, or 0 if it declares none."""
    container = stream.container
    if container.format.name == "avi":
        return float(stream.frames * stream.time_base)
    if stream.duration:
        return float(stream.duration * stream.time_base)
    if len(container.streams) > 1 or not container.duration:
        return 0.0
    return (container.duration - (container.start_time or 0)) / 1e6


def _load_upright_image(frame: Any) -> Image:
    return np.ascontiguousarray(np.rot90(convert_video_frame(frame), round(frame.rotation / 90)))


def collapse_gray_channels(image: Image) -> Image:
    """Convert `image` to one channel if its three channels are gray; otherwise return it."""
    if image.ndim == 3 and np.ptp(image[::16, ::16], axis=2).max() <= _MAX_GRAY_CHANNEL_SPREAD:
        return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return image


class VideoWriter:
    """A context manager that writes H.264 at `rate_hz` to `path`, an .mp4 or .mkv file.

    An MP4 file plays in web browsers. Any method raises `OSError` if the file cannot be written.
    """

    def __init__(self, path: Path, rate_hz: float) -> None:
        self._path, self._rate_hz = path, rate_hz
        self._stream: Any = None
        self._frame_count = 0

    def __enter__(self) -> "VideoWriter":
        self._path.parent.mkdir(parents=True, exist_ok=True)
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        if self._stream is None:
            return
        # A failure to close must not replace the exception that is propagating.
        ignored_errors = [OSError] if exception_type else []
        with (
            suppress(*ignored_errors),
            self._translate_errors(),
            self._stream.container as container,
        ):
            container.mux(self._stream.encode(None))

    def write_frame(self, image: Image) -> None:
        """Append the 8-bit BGR `image`, resized to the even size nearest the first frame's."""
        import av

        with self._translate_errors():
            if self._stream is None:
                self._stream = self._create_stream(image)
            size = self._stream.width, self._stream.height
            if get_image_size(image) != size:
                image = cv2.resize(image, size)
            planes: Image = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
            frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
            frame.pts = self._frame_count
            self._stream.container.mux(self._stream.encode(frame))
        self._frame_count += 1

    def _create_stream(self, first_image: Image) -> Any:
        import av

        is_mp4 = self._path.suffix.lower() == ".mp4"
        options = _MUXER_OPTIONS | (_MP4_OPTIONS if is_mp4 else {})
        container = av.open(str(self._path.resolve()), "w", container_options=options)
        frame_rate = max(Fraction(self._rate_hz).limit_denominator(1001), Fraction(1, 1000))
        stream = container.add_stream("libx264", frame_rate, dict(_ENCODER_OPTIONS))
        # Browsers decode only 4:2:0, which needs even dimensions.
        stream.width, stream.height = (
            dimension + dimension % 2 for dimension in get_image_size(first_image)
        )
        context = stream.codec_context
        context.pix_fmt, context.gop_size, context.thread_count = "yuv420p", _KEYFRAME_INTERVAL, 1
        # OpenCV converts to BT.601, whereas a player assumes BT.709 for a large frame.
        context.colorspace = 6
        return stream

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        import av

        try:
            yield
        except (av.FFmpegError, ValueError) as error:
            if isinstance(error, OSError):
                raise OSError(error.errno, error.strerror, str(self._path)) from None
            message = "cannot write a video; specify an .mp4 file in a writable directory"
            raise OSError(errno.EINVAL, message, str(self._path)) from None
