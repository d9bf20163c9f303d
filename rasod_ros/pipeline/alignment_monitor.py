"""Sampling of frame pairs for the registration check, and its result for each frame."""

import logging
import math
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rasod_ros.errors import FrameError, SettingsError
from rasod_ros.imaging.alignment import Alignment, describe_aspect_mismatch
from rasod_ros.imaging.camera_model import CameraModels
from rasod_ros.imaging.types import Image, get_image_size
from rasod_ros.parameters import Parameters
from rasod_ros.pipeline.alignment_status import build_alignment_status
from rasod_ros.registration.check import AlignmentAssessment, AlignmentCheck
from rasod_ros.registration.samples import FrameSample
from rasod_ros.sensors.frames import CameraFrame, FramePair
from rasod_ros.sensors.status import Status

logger = logging.getLogger(__name__)

_WINDOW_LENGTH = 6
# Samples are taken faster in the first windows, and in those after the alignment stops matching.
_FAST_INTERVAL_SECONDS, _SETTLED_INTERVAL_SECONDS = 0.15, 0.5
_FAST_WINDOW_COUNT = 3


class AlignmentReport(NamedTuple):
    """The assessment that applies to a frame, and its `alignment` status."""

    assessment: AlignmentAssessment
    status: Status


class _SampledPair(NamedTuple):
    rgb: CameraFrame
    thermal: CameraFrame
    camera_models: CameraModels


class AlignmentMonitor:
    """Checks the registration of the pairs that it receives, on the calling thread.

    The reports depend only on the pairs and their times. `is_continuous` states whether the pairs
    are consecutive in time.

    Raises:
        SettingsError: The file `parameters.alignment` is invalid.
    """

    def __init__(self, parameters: Parameters, *, is_continuous: bool = True) -> None:
        self._parameters = parameters
        self._configured = Alignment.load(parameters.alignment) if parameters.alignment else None
        self._check = AlignmentCheck(
            self._configured, auto_align=parameters.auto_align, is_continuous=is_continuous
        )
        self._assessment = AlignmentAssessment()
        self._window: deque[_SampledPair] = deque(maxlen=_WINDOW_LENGTH)
        self._last_sample_seconds = -math.inf
        self._fast_window_count = _FAST_WINDOW_COUNT
        self._size_warning = self._save_warning = ""
        self._saved_estimate: Alignment | None = None

    def add_pair(self, pair: FramePair, camera_models: CameraModels) -> AlignmentReport:
        """Sample the next `pair` of a stream, and return the report that applies to it."""
        is_fast = self._fast_window_count > 0
        interval_seconds = _FAST_INTERVAL_SECONDS if is_fast else _SETTLED_INTERVAL_SECONDS
        is_interval_elapsed = abs(pair.time_seconds - self._last_sample_seconds) >= interval_seconds
        if is_interval_elapsed and (sampled_pair := self._sample_pair(pair, camera_models)):
            self._last_sample_seconds = pair.time_seconds
            self._window.append(sampled_pair)
            if len(self._window) == _WINDOW_LENGTH and self._submit_window(list(self._window)):
                self._window.clear()
        return self.get_report()

    def assess_pairs(self, pairs: Sequence[tuple[FramePair, CameraModels]]) -> AlignmentReport:
        """Check all of `pairs` as one window, and return the report that applies to them."""
        self._assess_window(list(filter(None, (self._sample_pair(*pair) for pair in pairs))))
        return self.get_report()

    def get_report(self) -> AlignmentReport:
        """Return the latest report. It may be called from any thread."""
        assessment = self._assessment
        status = build_alignment_status(assessment, self._parameters, self._size_warning)
        return AlignmentReport(assessment, status.add_warning(self._save_warning))

    def _sample_pair(self, pair: FramePair, camera_models: CameraModels) -> _SampledPair | None:
        if pair.rgb is None or pair.thermal is None:
            return None
        camera_models = camera_models if self._parameters.undistort else CameraModels()
        sizes = get_image_size(pair.rgb.image), get_image_size(pair.thermal.image)
        if self._configured is None:
            self._size_warning = describe_aspect_mismatch(*sizes)
        else:
            undistorted = camera_models.has_distortion
            self._size_warning = self._configured.describe_mismatch(*sizes, undistorted=undistorted)
        is_enabled = self._parameters.check_alignment
        return _SampledPair(pair.rgb, pair.thermal, camera_models) if is_enabled else None

    def _submit_window(self, window: list[_SampledPair]) -> bool:
        """Start the check of `window`, and return whether it was accepted."""
        self._assess_window(window)
        return True

    def _assess_window(self, window: list[_SampledPair]) -> None:
        samples, raw_pairs = [], []
        for rgb, thermal, camera_models in window:
            # An image that is too small to align leaves the alignment unverified.
            with suppress(FrameError):
                samples.append(FrameSample.from_images(rgb.image, thermal.image, camera_models))
                raw_pairs.append((_get_decoded_image(rgb), _get_decoded_image(thermal)))
        if not samples:
            return
        was_matched = self._assessment.is_matched
        assessment = self._check.assess_window(samples, raw_pairs)
        has_lost_match = was_matched and not assessment.is_matched
        self._fast_window_count = (
            _FAST_WINDOW_COUNT if has_lost_match else self._fast_window_count - 1
        )
        self._assessment = assessment
        if self._parameters.save_alignment and assessment.estimate:
            self._save_estimate(assessment.estimate)

    def _save_estimate(self, estimate: Alignment) -> None:
        """Write `estimate` to `save_alignment`, unless that would replace another file."""
        if estimate == self._saved_estimate:
            return
        path = Path(self._parameters.save_alignment).expanduser()
        try:
            if path.exists() and not _contains_alignment(path, (estimate, self._saved_estimate)):
                self._save_warning = f"save_alignment {path} exists; delete it or use another name"
                return
            estimate.save(path)
        except OSError as error:
            self._save_warning = f"cannot write save_alignment {path}: {error.strerror}"
        else:
            self._saved_estimate, self._save_warning = estimate, ""


class BackgroundAlignmentMonitor(AlignmentMonitor):
    """Checks the windows on its own thread until `close`, and logs each new correction."""

    def __init__(self, parameters: Parameters) -> None:
        super().__init__(parameters)
        self._executor = ThreadPoolExecutor(1, thread_name_prefix="alignment")
        self._future: Future[None] | None = None

    def close(self) -> None:
        """End the thread after any check in progress, without waiting for it."""
        self._executor.shutdown(wait=False)

    def _submit_window(self, window: list[_SampledPair]) -> bool:
        if self._future is not None and not self._future.done():
            return False
        self._future = self._executor.submit(self._assess_and_log, window)
        return True

    def _assess_and_log(self, window: list[_SampledPair]) -> None:
        previous = self._assessment
        try:
            self._assess_window(window)
        # Nothing reads the future's exception, and the next window may succeed.
        except Exception:
            logger.exception("the alignment check failed")
        assessment, status = self.get_report()
        is_new = not previous.correction or (assessment.is_matched and not previous.is_matched)
        if assessment.correction and is_new:
            logger.info("alignment: %s", status.message)


def _get_decoded_image(frame: CameraFrame) -> Image:
    return frame.image if frame.decoded_image is None else frame.decoded_image


def _contains_alignment(path: Path, alignments: Sequence[Alignment | None]) -> bool:
    try:
        return Alignment.load(path) in alignments
    except SettingsError:
        return False
