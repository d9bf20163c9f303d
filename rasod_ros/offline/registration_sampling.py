"""Selection of a bounded number of frames from a source of any length."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice

import numpy as np
from tqdm import tqdm

from rasod_ros.data.source import Source, SourceFrame
from rasod_ros.errors import FrameError, SourceError
from rasod_ros.imaging.camera_model import CameraModels
from rasod_ros.imaging.normalization import ThermalNormalizer, normalize_rgb
from rasod_ros.imaging.types import CAMERAS
from rasod_ros.parameters import Parameters
from rasod_ros.registration.result import RegistrationError
from rasod_ros.registration.samples import FrameSample, SampledFrames

logger = logging.getLogger(__name__)

MAX_READ_COUNT = 1800
"""The number of frames that are read from a video or a bag."""

# The number of frames that are scored for edge density, and of those that are retained.
_MAX_SCORED_COUNT, _MAX_SAMPLE_COUNT = 144, 48


def sample_frames(
    source: Source, parameters: Parameters, *, allow_blank: bool = False
) -> SampledFrames:
    """Select the frame with the highest edge density from each segment of `source`.

    Args:
        source: A source with both cameras.
        parameters: The thermal crop and palette, and whether to undistort.
        allow_blank: Whether to accept a source in which every frame is blank.

    Raises:
        SourceError: No frame has both images, or undistortion lacks camera_info.
        RegistrationError: Every frame is blank and `allow_blank` is false.
    """
    if missing := [camera for camera in CAMERAS if camera not in source.cameras]:
        raise SourceError(f"{source.name} has no {missing[0]} camera, and alignment needs both")
    frames = _select_best_frames(source, parameters)
    textured_frames = [frame for frame in frames if not frame.is_blank]
    if not textured_frames and not allow_blank:
        camera = CAMERAS[np.mean([frame.edge_densities for frame in frames], axis=0).argmin()]
        raise RegistrationError(
            f"the {camera} frames of {source.name} are blank, or only noise; check for a lens "
            "cap or darkness, or select another time range with --start"
        )
    frames = textured_frames or frames
    camera_models = frames[-1].camera_models if parameters.undistort else CameraModels()
    if parameters.undistort and camera_models == CameraModels():
        raise SourceError(
            f"undistort is true, but {source.name} has no camera_info; set undistort to false"
        )
    return SampledFrames.from_samples(frames, camera_models)


def _select_best_frames(source: Source, parameters: Parameters) -> list[FrameSample]:
    source_frames, estimated_count = _subsample_source(source)
    progress = tqdm(source_frames, total=estimated_count, unit="frame", disable=None)
    errors: list[str] = []
    segment_length = math.ceil(estimated_count / _MAX_SAMPLE_COUNT)
    segments = groupby(
        enumerate(_score_frames(progress, parameters, errors.append)),
        lambda indexed_frame: indexed_frame[0] // segment_length,
    )
    best_frames = [
        max((frame for _, frame in segment), key=lambda frame: frame.score)
        for _, segment in segments
    ]
    if not best_frames:
        reasons = [*source.unrecovered_errors, *errors, "if clocks differ, set thermal_offset"]
        raise SourceError(f"no frame of {source.name} has both cameras; {reasons[0]}")
    return best_frames


def _subsample_source(source: Source) -> tuple[Iterator[SourceFrame], int]:
    """Return evenly spaced frames that have both images, and their estimated count."""
    if not source.is_continuous:
        stride = math.ceil(len(source) / _MAX_SCORED_COUNT)
        return source.iter_frames(stride), math.ceil(len(source) / stride)
    if len(source) > MAX_READ_COUNT:
        logger.info(
            "Reading the first %d frames; --start and --stride select others", MAX_READ_COUNT
        )
    frame_count = min(len(source) or MAX_READ_COUNT, MAX_READ_COUNT)
    stride = math.ceil(frame_count / _MAX_SCORED_COUNT)
    frames = (
        frame
        for frame in islice(source, MAX_READ_COUNT)
        if frame.rgb is not None and frame.thermal is not None
    )
    # `len(source)` is an estimate and may be far too low.
    stop_index = 2 * _MAX_SCORED_COUNT * stride
    return islice(frames, 0, stop_index, stride), math.ceil(frame_count / stride)


def _score_frames(
    frames: Iterable[SourceFrame], parameters: Parameters, report_error: Callable[[str], None]
) -> Iterator[FrameSample]:
    for frame in frames:
        assert frame.rgb is not None and frame.thermal is not None
        try:
            thermal = ThermalNormalizer.from_parameters(parameters)(frame.thermal)
            yield FrameSample.from_images(normalize_rgb(frame.rgb), thermal, frame.camera_models)
        except FrameError as error:
            report_error(f"{frame.stem}: {error}")
