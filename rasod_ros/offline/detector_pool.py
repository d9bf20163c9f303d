"""Thread-safe inference with one or more instances of a detector."""

import queue
import time

from rasod_ros.imaging.camera_model import CameraModels
from rasod_ros.parameters import Parameters
from rasod_ros.pipeline.frame_pipeline import run_detector
from rasod_ros.registration.check import AlignmentAssessment
from rasod_ros.runtime.detector import Detector
from rasod_ros.runtime.result import Result
from rasod_ros.sensors.frames import FramePair
from rasod_ros.utils.concurrency import get_cpu_count

# One CPU inference leaves cores partly idle, so a second instance raises throughput.
_MAX_CPU_INSTANCES = 2
# The frame count from which that gain exceeds the cost of loading the instance.
_MIN_FRAMES_FOR_EXTRA_INSTANCE = 150


class DetectorPool:
    """Detector instances for `parameters`. Construction raises what `Detector` raises.

    Attributes:
        model_name: The label of results; by default `parameters.model`, or else `default`.
        detector: The first instance, for reading the model's metadata.
        instance_count: The number of instances loaded.
    """

    def __init__(self, parameters: Parameters, model_name: str = "") -> None:
        self.parameters = parameters
        self.model_name = model_name or parameters.model or "default"
        self.detector = Detector.from_parameters(parameters)
        self.instance_count = 1
        self._idle_detectors: queue.SimpleQueue[Detector] = queue.SimpleQueue()
        self._idle_detectors.put(self.detector)

    def reserve_instances(self, frame_count: int) -> None:
        """Load another instance if that shortens a CPU run of `frame_count` frames.

        With `cpu_threads` set, the first instance already uses every permitted thread.
        """
        if (
            self.detector.selection.backend.name == "openvino"
            and not self.parameters.cpu_threads
            and frame_count >= _MIN_FRAMES_FOR_EXTRA_INSTANCE
            and self.instance_count < min(get_cpu_count(), _MAX_CPU_INSTANCES)
        ):
            self._idle_detectors.put(Detector.from_parameters(self.parameters))
            self.instance_count += 1

    def run_inference(
        self, pair: FramePair, camera_models: CameraModels, assessment: AlignmentAssessment
    ) -> tuple[Result, float]:
        """Return the result for `pair` and the inference time in seconds.

        Blocks until an instance is idle. That wait is not part of the returned time.
        """
        detector = self._idle_detectors.get()
        start_seconds = time.perf_counter()
        try:
            result = run_detector(detector, pair, camera_models, self.parameters, assessment)
            return result, time.perf_counter() - start_seconds
        finally:
            self._idle_detectors.put(detector)
