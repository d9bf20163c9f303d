"""Conversion of images and videos to a bag of the node's input topics."""

from pathlib import Path

import numpy as np
from tqdm import tqdm

from rasod_ros.data.bag.messages import make_image_message
from rasod_ros.data.bag.writer import BagWriter, check_bag_replaceable, get_bag_file_names
from rasod_ros.data.source import FILE_ORIGIN_SECONDS, Source
from rasod_ros.errors import SourceError
from rasod_ros.sensors.frames import NANOSECONDS_PER_SECOND, Header
from rasod_ros.utils.concurrency import prefetch_items
from rasod_ros.utils.directories import lock_directory, move_files, open_staging_directory
from rasod_ros.utils.output_paths import check_output_absent
from rasod_ros.utils.result_directory import make_incomplete_result_error


def convert_to_bag(
    source: Source, output_directory: Path, rate_hz: float | None = None, *, overwrite: bool = False
) -> int:
    """Write the unmodified images of `source` as an MCAP bag, and return the frame count.

    Args:
        source: Images or videos.
        output_directory: The bag's directory. The bag appears there when it is complete.
        rate_hz: The rate of the generated stamps; by default the frames keep their intervals.
        overwrite: Whether to replace an earlier output, if every frame of `source` is readable.

    Raises:
        SourceError: `source` is a bag, or has no readable frame.
        SettingsError: `output_directory` is locked, or its contents may not be replaced.
    """
    if source.has_timestamps:
        raise SourceError(f"{source.name} is a bag already; convert accepts images and videos")
    with lock_directory(output_directory):
        check_bag_replaceable(output_directory)
        bag_name = output_directory.resolve().name
        has_bag = any((output_directory / name).exists() for name in get_bag_file_names(bag_name))
        if has_bag:
            check_output_absent(output_directory, overwrite=overwrite)
        with open_staging_directory(output_directory) as staging_directory:
            frame_count = _write_bag(source, staging_directory / bag_name, rate_hz)
            errors = source.unrecovered_errors
            if not frame_count:
                reason = errors[0] if errors else "the selection is empty"
                raise SourceError(f"{source.name} has no frame that can be read: {reason}")
            if errors and has_bag:
                raise make_incomplete_result_error(output_directory, errors)
            move_files(staging_directory / bag_name, output_directory)
    return frame_count


def _write_bag(source: Source, output_directory: Path, rate_hz: float | None) -> int:
    frame_count = 0
    with BagWriter(output_directory) as writer:
        for frame in tqdm(prefetch_items(source), total=len(source), unit="frame", disable=None):
            stamp_seconds = FILE_ORIGIN_SECONDS + frame_count / (rate_hz or source.rate_hz)
            if not rate_hz and frame.time_seconds is not None:
                start_seconds = source.start_time - source.origin_time
                stamp_seconds = FILE_ORIGIN_SECONDS + frame.time_seconds - start_seconds
            stamp_ns = round(stamp_seconds * NANOSECONDS_PER_SECOND)
            mask = None if frame.mask is None else frame.mask * np.uint8(255)
            for topic, frame_id, image in (
                ("/rgb/image_raw", "rgb", frame.rgb),
                ("/thermal/image_raw", "thermal", frame.thermal),
                ("/mask", "rgb", mask),
            ):
                if image is not None:
                    message = make_image_message(image, Header(stamp_ns, frame_id))
                    writer.write_message(topic, message, stamp_ns)
            frame_count += 1
    return frame_count
