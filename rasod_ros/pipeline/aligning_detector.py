"""The node's automatic alignment, for one stream of NumPy images."""

from rasod_ros.imaging.camera_model import CameraModels
from rasod_ros.imaging.normalization import ThermalNormalizer, normalize_rgb
from rasod_ros.imaging.types import Camera, Image, Size, get_image_size
from rasod_ros.parameters import Parameters
from rasod_ros.pipeline.alignment_monitor import AlignmentMonitor
from rasod_ros.pipeline.frame_pipeline import run_detector
from rasod_ros.runtime.detector import Detector
from rasod_ros.runtime.result import Result
from rasod_ros.sensors.frames import CameraFrame, Header
from rasod_ros.sensors.status import Status
from rasod_ros.sensors.synchronizer import FrameSynchronizer

_UNSTAMPED_HEADER = Header(0, "")


class AligningDetector:
    """A `Detector` for one stream that checks and corrects the alignment. It is not thread-safe.

    `parameters` are the node's; None selects the defaults. Construction raises what `Detector`
    raises.
    """

    def __init__(self, parameters: Parameters | None = None) -> None:
        self._parameters = parameters or Parameters()
        self._detector = Detector.from_parameters(self._parameters)
        self._monitor = AlignmentMonitor(self._parameters)
        self._normalize_thermal = ThermalNormalizer.from_parameters(self._parameters)
        self._rgb_size: Size | None = None

    @property
    def alignment_status(self) -> Status:
        """The `alignment` status that applies to the last result."""
        return self._monitor.get_report().status

    def __call__(
        self,
        rgb: Image | None,
        thermal: Image | None,
        time_seconds: float,
        *,
        lenses: CameraModels | None = None,
    ) -> Result:
        """Return the result for the next pair, which was captured at `time_seconds`.

        The other arguments and the exceptions are those of a `Detector` call. `lenses` apply if
        the parameter `undistort` is set.
        """
        header, camera_models = _UNSTAMPED_HEADER, lenses or CameraModels()
        frames: dict[Camera, CameraFrame] = {}
        if rgb is not None:
            frames["rgb"] = CameraFrame("rgb", 0, header, time_seconds, normalize_rgb(rgb).copy())
            self._rgb_size = get_image_size(rgb)
        if thermal is not None:
            # The window retains frames, and the caller may reuse its buffers.
            thermal = thermal.copy()
            image = self._normalize_thermal(thermal)
            frames["thermal"] = CameraFrame(
                "thermal", 0, header, time_seconds, image, decoded_image=thermal
            )
        pair = FrameSynchronizer.make_presynchronized_pair(
            frames, header, self._rgb_size, time_seconds
        )
        assessment, _ = self._monitor.add_pair(pair, camera_models)
        return run_detector(self._detector, pair, camera_models, self._parameters, assessment)
