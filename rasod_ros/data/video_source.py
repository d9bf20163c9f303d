"""A source with one video per camera."""

import logging
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache
from itertools import count
from pathlib import Path

from rasod_ros.data.dataset import DatasetLayout, index_images_by_stem
from rasod_ros.data.file_source import FileSource
from rasod_ros.data.image_stacks import count_frames, open_frames
from rasod_ros.data.images import IMAGE_SUFFIXES, read_mask
from rasod_ros.data.source import (
    FILE_ORIGIN_SECONDS,
    FULL_SELECTION,
    SourceFrame,
    SourceSelection,
)
from rasod_ros.data.video import DEFAULT_RATE_HZ, IndexedFrame, VideoReader, collapse_gray_channels
from rasod_ros.errors import SourceError
from rasod_ros.imaging.types import CAMERAS, Image

logger = logging.getLogger(__name__)

_STEM_DIGITS = 6
# The resolution of Matroska's timestamps.
_TIME_TOLERANCE_SECONDS = 0.0005
# A container derives its frame count from the duration, so a small shortfall is not truncation.
_MIN_DECODED_FRACTION = 0.98


class _ImageSequence:
    """The frames of a directory or a multi-frame image file, with the interface of `VideoReader`.

    They take the times of the other camera's `video`, whose length they must have.
    """

    def __init__(self, path: Path, video: "VideoReader | _ImageSequence | None") -> None:
        self.path, self._image_paths = path, [path]
        if path.is_dir():
            frame_paths = DatasetLayout(rgb=path).list_frames()
            self._image_paths = [paths.rgb for paths in frame_paths if paths.rgb]
        self.declared_count = frame_count = sum(map(count_frames, self._image_paths))
        if video is not None and frame_count != len(video):
            raise SourceError(
                f"{path} has {frame_count} images, but {video.path} has {len(video)} frames"
            )
        self.rate_hz: float = video.rate_hz if video else DEFAULT_RATE_HZ
        self.start_seconds: float = video.start_seconds if video else 0.0
        self.times_seconds: list[float] = (
            video.times_seconds if video else [index / self.rate_hz for index in range(frame_count)]
        )
        self.duration_seconds = self.times_seconds[-1] + 1 / self.rate_hz

    def __len__(self) -> int:
        return self.declared_count

    def iter_indexed_frames(self) -> Iterator[IndexedFrame]:
        indices = count()
        for path in self._image_paths:
            with open_frames(path) as loaders:
                yield from ((next(indices), load_image) for load_image in loaders)


_Stream = VideoReader | _ImageSequence


class VideoSource(FileSource):
    """Pairs each RGB frame with the thermal frame nearest in time. Stems are frame indices.

    An RGB frame has no thermal image if none is within one thermal period of it.

    Args:
        rgb_path: A video, a multi-frame image file, an image directory, or None.
        thermal_path: As `rgb_path`.
        mask_directory: Masks named by frame index, or None.
        selection: The time range and stride.
        name: The source's label; by default the first camera's file stem.

    Raises:
        SourceError: A video cannot be opened, a directory's image count differs from the
            video's frame count, or the selection starts after the end.
    """

    def __init__(
        self,
        rgb_path: Path | None,
        thermal_path: Path | None,
        mask_directory: Path | None,
        selection: SourceSelection = FULL_SELECTION,
        name: str = "",
    ) -> None:
        paths = dict(zip(CAMERAS, (rgb_path, thermal_path), strict=True))
        streams: dict[Path, _Stream] = {}
        for path in sorted(filter(None, paths.values()), key=_is_image_sequence):
            other_stream = next(iter(streams.values()), None)
            streams[path] = (
                _ImageSequence(path, other_stream)
                if _is_image_sequence(path)
                else VideoReader(path)
            )
        self._streams = {camera: streams[path] for camera, path in paths.items() if path}
        self._primary_stream = primary = next(iter(self._streams.values()))
        mask_paths = index_images_by_stem(mask_directory) if mask_directory else {}
        self._mask_paths = {stem.zfill(_STEM_DIGITS): path for stem, path in mask_paths.items()}
        start_index, stop_index = (
            bisect_left(primary.times_seconds, seconds - _TIME_TOLERANCE_SECONDS)
            for seconds in (selection.start_seconds, selection.end_seconds)
        )
        if start_index >= len(primary):
            raise SourceError(
                f"{primary.path} is {primary.duration_seconds:.1f} s long, "
                f"but --start is {selection.start_seconds:g}; lower --start"
            )
        self.match_errors = self._find_match_errors()
        self._indices = range(start_index, stop_index, selection.stride)
        super().__init__(
            name or primary.path.stem,
            rate_hz=primary.rate_hz / selection.stride,
            is_continuous=True,
            cameras=list(self._streams),
            file_paths=[*filter(None, paths.values()), *self._mask_paths.values()],
            selection=selection,
            start_time=FILE_ORIGIN_SECONDS + primary.times_seconds[start_index],
        )

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[SourceFrame]:
        self._read_errors.clear()
        primary = self._primary_stream
        thermal_matcher = None
        if len(self._streams) == 2:
            stream = self._streams["thermal"]
            thermal_matcher = _FrameMatcher(stream, self._iter_checked_frames(stream), primary)
        for index, load_image in self._iter_checked_frames(primary):
            if index >= self._indices.stop:
                return
            if index not in self._indices:
                continue
            rgb, thermal = (load_image(), None) if "rgb" in self._streams else (None, load_image())
            if thermal_matcher is not None:
                thermal = thermal_matcher.match_image(primary.times_seconds[index])
            stem = str(index).zfill(_STEM_DIGITS)
            yield SourceFrame(
                stem,
                rgb,
                None if thermal is None else collapse_gray_channels(thermal),
                read_mask(self._mask_paths[stem]) if stem in self._mask_paths else None,
                time_seconds=primary.times_seconds[index],
            )

    def _find_match_errors(self) -> list[str]:
        primary, errors = self._primary_stream, []
        durations = {stream.path: stream.duration_seconds for stream in self._streams.values()}
        tolerance_seconds = 2 / min(stream.rate_hz for stream in self._streams.values())
        if (
            min(durations.values())
            < _MIN_DECODED_FRACTION * max(durations.values()) - tolerance_seconds
        ):
            lengths = (f"{path} is {seconds:.1f} s long" for path, seconds in durations.items())
            errors.append(", but ".join(lengths))
        if unmatched_paths := [
            path
            for stem, path in self._mask_paths.items()
            if not stem.isdecimal() or int(stem) >= len(primary)
        ]:
            errors.append(
                f"{len(unmatched_paths)} mask(s) match no frame, such as {unmatched_paths[0]}"
            )
        return errors

    def _iter_checked_frames(self, stream: _Stream) -> Iterator[IndexedFrame]:
        """Yield the frames of `stream`, and report those that are missing after the last."""
        decoded_count = 0
        for frame in stream.iter_indexed_frames():
            decoded_count += 1
            yield frame
        if decoded_count < _MIN_DECODED_FRACTION * stream.declared_count - 1:
            self._report_read_error(
                f"{stream.path} ends after {decoded_count} of its {stream.declared_count} frames"
            )


class _FrameMatcher:
    """Matches the `frames` of `stream` to increasing times on the clock of `reference`."""

    def __init__(self, stream: _Stream, frames: Iterator[IndexedFrame], reference: _Stream) -> None:
        self._stream, self._frames = stream, frames
        self._offset_seconds = stream.start_seconds - reference.start_seconds
        # Recordings that do not overlap have unrelated clocks, and are taken to start together.
        if not -stream.duration_seconds < self._offset_seconds < reference.duration_seconds:
            self._offset_seconds = 0.0
        self._index = -1
        self._load_image: Callable[[], Image] | None = None
        self._has_warned = False

    def match_image(self, reference_seconds: float) -> Image | None:
        """Return the nearest frame within one period of `reference_seconds`, or None."""
        times, seconds = self._stream.times_seconds, reference_seconds - self._offset_seconds
        later_index = bisect_left(times, seconds)
        candidates = range(max(later_index - 1, 0), min(later_index + 1, len(times)))
        index = min(candidates, key=lambda index: abs(times[index] - seconds), default=None)
        if index is not None and abs(times[index] - seconds) * self._stream.rate_hz < 0.95:
            while self._index < index:
                self._index, load_image = next(self._frames, (len(times), None))
                self._load_image = cache(load_image) if load_image else None
            if self._index == index and self._load_image:
                return self._load_image()
        elif later_index == len(times):
            # Reaching the end of `frames` reports any truncation.
            deque(self._frames, maxlen=0)
        if not self._has_warned:
            self._has_warned = True
            logger.warning(
                "%s has no frame at %.1f s; continuing with RGB only wherever it has none",
                self._stream.path,
                reference_seconds,
            )
        return None


def _is_image_sequence(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES
