"""Sampling of a source's frames, for commands that need only some of them."""

import dataclasses
import math

from rasod_ros.data.source import Source
from rasod_ros.offline.batch import SourceBatch
from rasod_ros.offline.runner import ProcessedFrame


def open_subsampled_sources(batch: SourceBatch, max_frame_count: int) -> list[Source]:
    """Open the sources of `batch` with a stride that leaves about `max_frame_count` frames in all.

    Raises:
        SourceError: A source cannot be opened.
    """
    entries = batch.resolve_paths().items()
    sources = [batch.open_source(name, path) for name, path in entries]
    stride_factor = math.ceil(sum(map(len, sources)) / max_frame_count)
    if stride_factor <= 1:
        return sources
    selection = dataclasses.replace(batch.selection, stride=batch.selection.stride * stride_factor)
    batch = dataclasses.replace(batch, selection=selection)
    return [batch.open_source(name, path) for name, path in entries]


def has_live_cameras(frame: ProcessedFrame, source: Source) -> bool:
    """Return whether the network received a current image from each camera of `source`."""
    pair, inputs = frame.output.pair, frame.output.result.inputs
    return all(
        getattr(inputs, camera) is not None and not getattr(pair, camera).is_stale
        for camera in source.cameras
    )
