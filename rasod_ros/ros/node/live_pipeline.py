"""The subscriptions, camera rig and inference worker of an active node."""

import time
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any

from rclpy.node import Node

from rasod_ros.imaging.camera_model import is_rectified, rectify_camera_info
from rasod_ros.imaging.types import CAMERAS, Camera
from rasod_ros.parameters import Parameters
from rasod_ros.pipeline.alignment_monitor import BackgroundAlignmentMonitor
from rasod_ros.pipeline.frame_demand import FrameDemand
from rasod_ros.pipeline.frame_pipeline import FramePipeline, run_detector
from rasod_ros.pipeline.worker import InferenceWorker
from rasod_ros.ros.node.depth_input import subscribe_to_depth
from rasod_ros.ros.node.inputs import CameraInput
from rasod_ros.ros.node.outputs import OutputPublishers
from rasod_ros.runtime.detector import Detector
from rasod_ros.sensors.frames import NANOSECONDS_PER_SECOND, FramePair
from rasod_ros.sensors.matching import GreedyMatcher, Matcher
from rasod_ros.sensors.rig import CameraRig
from rasod_ros.sensors.status import DiagnosticLevel, Status
from rasod_ros.utils.sliding_window import SlidingWindow

_WORKER_STOP_TIMEOUT_SECONDS = 1.0
_NETWORK_TIME_WINDOW_LENGTH = 30


class LivePipeline:
    """Run `detector` on the camera topics of `node` and publish to `outputs`, until `close`.

    Frames are decoded and paired on the executor's thread; inference and publishing run on the
    worker's. Raises `SettingsError` or an rclpy exception for an invalid QoS override.
    """

    def __init__(
        self, node: Node, parameters: Parameters, detector: Detector, outputs: OutputPublishers
    ) -> None:
        self._node, self._outputs = node, outputs
        self._uses_sim_time = self._has_received_image = False
        self._rig = CameraRig(parameters, time.monotonic(), _get_matcher_class(parameters))
        self._detector, self._frame_pipeline = detector, FramePipeline(self._rig)
        self._alignment_monitor = BackgroundAlignmentMonitor(parameters)
        self._worker = InferenceWorker(parameters, self._process_pair)
        self._demand = FrameDemand(self._worker, self._is_idle)
        self._network_times_seconds = SlidingWindow(_NETWORK_TIME_WINDOW_LENGTH)
        self._inputs: dict[Camera, CameraInput] = {}
        with ExitStack() as stack:
            stack.callback(self._alignment_monitor.close)
            stack.callback(self._worker.stop, _WORKER_STOP_TIMEOUT_SECONDS)
            for camera in CAMERAS:
                needs_camera_info = camera == "rgb" or parameters.undistort
                camera_input = CameraInput(
                    node,
                    camera,
                    partial(self._on_image, camera),
                    partial(self._on_camera_info, camera) if needs_camera_info else None,
                )
                self._inputs[camera] = stack.enter_context(closing(camera_input))
            self._depth_subscription = stack.enter_context(
                closing(subscribe_to_depth(node, self._frame_pipeline.depth_buffer.add_message))
            )
            self.close = stack.pop_all().close

    def set_parameters(self, parameters: Parameters) -> None:
        """Apply the dynamic fields of `parameters` to the rig and the worker."""
        self._rig.set_parameters(parameters)
        self._worker.reconfigure(parameters)

    def set_detector(self, detector: Detector) -> None:
        """Use `detector` from the next pair on, such as when a TensorRT build has finished."""
        self._detector = detector

    def poll_inputs(self) -> None:
        """Adapt the subscriptions and handle camera timeouts. Call it several times a second."""
        for camera_input in self._inputs.values():
            camera_input.update_subscriptions()
        self._depth_subscription.match_publishers()
        self._submit_pair(self._rig.poll_timeouts(self._read_clock_seconds()))

    def get_statuses(self, model_status: Status) -> dict[str, Status]:
        """Return every diagnostic status; `inference` merges the worker's with `model_status`."""
        statuses = self._rig.get_statuses(self._read_clock_seconds())
        for camera, camera_input in self._inputs.items():
            statuses[camera] = camera_input.add_transport_status(statuses[camera])
        if depth_status := self._frame_pipeline.depth_buffer.get_status():
            statuses["depth"] = depth_status
        worker_status = self._worker.get_status()
        statuses["inference"] = replace(
            model_status if worker_status.level == DiagnosticLevel.OK else worker_status,
            values={
                **model_status.values,
                **worker_status.values,
                "network p50 ms": round(1e3 * self._network_times_seconds.compute_median(), 2),
                "skipped, no subscriber": self._demand.idle_skip_count,
            },
            hardware_id=model_status.hardware_id,
        )
        return statuses | {"alignment": self._alignment_monitor.get_report().status}

    def _on_image(self, camera: Camera, message: Any) -> None:
        self._has_received_image = True
        now_seconds = self._read_clock_seconds()
        ros_seconds = self._node.get_clock().now().nanoseconds / NANOSECONDS_PER_SECOND
        self._rig.set_ros_clock_offset(ros_seconds - now_seconds)
        needs_pixels = self._demand.needs_pixels()
        self._submit_pair(
            self._rig.receive_image(camera, message, now_seconds, needs_pixels=needs_pixels)
        )

    def _on_camera_info(self, camera: Camera, message: Any) -> None:
        if is_rectified(camera, self._inputs[camera].image_topic, self._rig.parameters.rectified):
            message = rectify_camera_info(message)
        self._rig.receive_camera_info(camera, message)
        if camera == "rgb":
            self._outputs.rgb_camera_info = message

    def _submit_pair(self, pair: FramePair | None) -> None:
        if pair is not None:
            self._demand.submit_pair(pair)

    def _is_idle(self) -> bool:
        return not (self._outputs.has_subscribers or self._rig.is_debouncing)

    def _process_pair(self, pair: FramePair) -> None:
        camera_models, parameters = self._rig.camera_models, self._rig.parameters
        assessment, alignment_status = self._alignment_monitor.add_pair(pair, camera_models)
        result = run_detector(self._detector, pair, camera_models, parameters, assessment)
        self._network_times_seconds.append(result.network_seconds)
        frame_output = self._frame_pipeline.update_camera_health(pair, result, alignment_status)
        self._outputs.publish_frame(frame_output, self._frame_pipeline)

    def _read_clock_seconds(self) -> float:
        """Return simulated time if enabled, so that a pause is not an outage, else steady time."""
        clock = self._node.get_clock()
        now_seconds = clock.now().nanoseconds / NANOSECONDS_PER_SECOND
        # Images that arrive while simulated time is still 0 indicate that /clock has no publisher.
        uses_sim_time = clock.ros_time_is_active and (
            now_seconds > 0 or not self._has_received_image
        )
        if not uses_sim_time:
            now_seconds = time.monotonic()
        if uses_sim_time != self._uses_sim_time:
            self._uses_sim_time = uses_sim_time
            self._rig.reset_clock(now_seconds)
        return now_seconds


def _get_matcher_class(parameters: Parameters) -> type[Matcher]:
    if parameters.sync == "builtin":
        return GreedyMatcher
    from rasod_ros.ros.node.matcher import MessageFiltersMatcher

    return MessageFiltersMatcher
