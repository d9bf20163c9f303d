"""A source of image files that are matched by stem."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby
from operator import itemgetter

from rasod_ros.data.dataset import FramePaths
from rasod_ros.data.file_source import FileSource
from rasod_ros.data.image_stacks import count_frames, open_frames
from rasod_ros.data.images import read_image, read_mask
from rasod_ros.data.masks import binarize_mask
from rasod_ros.data.source import FULL_SELECTION, SourceFrame, SourceSelection
from rasod_ros.errors import FrameError, SourceError
from rasod_ros.imaging.types import CAMERAS

_PLAYBACK_RATE_HZ = 10.0


class ImageSource(FileSource):
    """Independent frames. An unreadable one is skipped and added to `read_errors`.

    The frames of a multi-frame file have its stem and their index.

    Args:
        name: The source's label.
        frame_paths: The files of each frame; must not be empty.
        selection: Only its stride applies.
        match_errors: From `DatasetLayout.match_files`.

    Raises:
        SourceError: `selection` has a time range.
    """

    def __init__(
        self,
        name: str,
        frame_paths: Sequence[FramePaths],
        selection: SourceSelection = FULL_SELECTION,
        match_errors: Sequence[str] = (),
    ) -> None:
        start, end = selection.start_seconds, selection.end_seconds
        if (start, end) != (FULL_SELECTION.start_seconds, FULL_SELECTION.end_seconds):
            raise SourceError(
                f"--start {start:g} and --end {end:g} apply only to bags and videos, "
                f"but {name} consists of images; remove them"
            )
        self._frames = [
            (paths, index) for paths in frame_paths for index in _list_frame_indices(paths)
        ][:: selection.stride]
        super().__init__(
            name,
            rate_hz=_PLAYBACK_RATE_HZ,
            is_continuous=False,
            cameras=[camera for camera in CAMERAS if getattr(frame_paths[0], camera)],
            file_paths=[
                path
                for paths in dict(self._frames)
                for path in (paths.rgb, paths.thermal, paths.mask)
                if path
            ],
            selection=selection,
        )
        self.match_errors = match_errors

    def __len__(self) -> int:
        return len(self._frames)

    def __iter__(self) -> Iterator[SourceFrame]:
        return self.iter_frames(1)

    def iter_frames(self, stride: int) -> Iterator[SourceFrame]:
        """Yield one in `stride` of the selected frames, without decoding the others."""
        self._read_errors.clear()
        for paths, frames in groupby(self._frames[::stride], itemgetter(0)):
            indices = [index for _, index in frames if index is not None]
            try:
                yield from _iter_stack_frames(paths, indices) if indices else [read_frame(paths)]
            except FrameError as error:
                self._report_read_error(str(error))


def read_frame(paths: FramePaths) -> SourceFrame:
    """Decode the files in `paths`. Raise `FrameError` if one is unreadable."""
    return SourceFrame(
        paths.stem,
        None if paths.rgb is None else read_image(paths.rgb),
        None if paths.thermal is None else read_image(paths.thermal),
        None if paths.mask is None else read_mask(paths.mask),
    )


def _list_frame_indices(paths: FramePaths) -> Sequence[int | None]:
    """Return the indices of the frames in multi-frame `paths`, and [None] for single images."""
    frame_count = max(count_frames(path) for path in (paths.rgb, paths.thermal) if path)
    return range(frame_count) if frame_count > 1 else [None]


def _iter_stack_frames(paths: FramePaths, indices: Sequence[int]) -> Iterator[SourceFrame]:
    """Decode the frames at `indices`. Raise `FrameError` if the files' frame counts differ."""
    role_paths = (paths.rgb, paths.thermal, paths.mask)
    with ExitStack() as stack:
        loaders = {path: stack.enter_context(open_frames(path)) for path in role_paths if path}
        if len(set(map(len, loaders.values()))) > 1:
            counts = (f"{path} has {len(frames)} frame(s)" for path, frames in loaders.items())
            raise FrameError(", but ".join(counts))
        for index in indices:
            rgb, thermal, mask = (loaders[path][index]() if path else None for path in role_paths)
            mask = None if mask is None else binarize_mask(mask)
            yield SourceFrame(f"{paths.stem}-{index:06d}", rgb, thermal, mask)
