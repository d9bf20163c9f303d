"""The lifecycle node, which connects the parameters, model loader, pipeline and diagnostics."""

import gc
import importlib.util
import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter

from rasod_ros.errors import SettingsError
from rasod_ros.imaging.alignment import Alignment
from rasod_ros.imaging.ignore_mask import IgnoreMask
from rasod_ros.parameters import Parameters
from rasod_ros.pipeline.loader import DetectorLoader
from rasod_ros.ros.node.bond import LifecycleManagerBond
from rasod_ros.ros.node.diagnostics import DiagnosticsPublisher
from rasod_ros.ros.node.input_topics import find_required_remappings
from rasod_ros.ros.node.live_pipeline import LivePipeline
from rasod_ros.ros.node.outputs import OutputPublishers
from rasod_ros.ros.node.parameters import apply_parameter_changes, declare_parameters
from rasod_ros.runtime.model_file import ModelFile
from rasod_ros.sensors.status import DiagnosticLevel, Status

logger = logging.getLogger(__name__)

_TIMER_PERIOD_SECONDS = 0.05


class RasodNode(LifecycleNode):
    """The `rasod` node. It subscribes to the cameras once it is active and has loaded the model.

    `remappings` are FROM:=TO rules that take precedence over the command line's. Raises
    `SettingsError` for an invalid parameter override.
    """

    def __init__(self, remappings: Sequence[str] = ()) -> None:
        remap_arguments = [argument for rule in remappings for argument in ("-r", rule)]
        super().__init__("rasod", cli_args=["--ros-args", *remap_arguments])
        self.parameters = declare_parameters(self)
        self.error_message = ""
        """Why configuration, model loading or subscribing failed; empty if none did."""
        self.is_externally_managed = not self.parameters.autostart
        """Whether a lifecycle manager handles failures: autostart is off, or cleanup has run."""
        self._loader: DetectorLoader | None = None
        self._outputs: OutputPublishers | None = None
        self._pipeline: LivePipeline | None = None
        self._is_active = False
        self._bond = LifecycleManagerBond(self)
        self._diagnostics = DiagnosticsPublisher(self)
        self.add_on_set_parameters_callback(self._on_set_parameters)
        service = next(service for service in self.services if service.srv_type is ChangeState)
        service.callback = partial(_reject_invalid_transition, service.callback)
        # A steady clock keeps diagnostics running while simulated time is paused.
        steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(_TIMER_PERIOD_SECONDS, self._on_timer, clock=steady_clock)

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        """Create the publishers and start loading the model, or set `error_message` and fail."""
        try:
            _check_resources(self.parameters)
            self._outputs = OutputPublishers(self, detections=self.parameters.detections)
        # rclpy discards exceptions from a transition, and raises its own for a bad QoS override.
        except Exception as error:
            self.error_message = str(error)
            return TransitionCallbackReturn.FAILURE
        self.error_message, self._loader = "", DetectorLoader(self.parameters)
        return super().on_configure(state)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        """Enable processing and, under a lifecycle manager, start the bond."""
        self._is_active = True
        if self.is_externally_managed:
            self._bond.start()
        return super().on_activate(state)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        """Unsubscribe from the cameras and break the bond. The model stays loaded."""
        self._stop_processing()
        return super().on_deactivate(state)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        """Release the publishers and the model."""
        self.release_resources()
        self.is_externally_managed = True
        return super().on_cleanup(state)

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        """Stop processing and release the publishers and the model, from any `state`."""
        self.release_resources()
        self.is_externally_managed = True
        return super().on_shutdown(state)

    def release_resources(self) -> None:
        """Stop processing, destroy the publishers and free the model. Idempotent."""
        self._stop_processing()
        if self._outputs is not None:
            self._outputs.close()
        if self._loader is not None:
            self._loader.cancel()
        self._loader = self._outputs = None
        gc.collect()

    def _stop_processing(self) -> None:
        self._bond.close()
        if self._pipeline is not None:
            self._pipeline.close()
        self._is_active, self._pipeline = False, None

    def _on_set_parameters(self, changes: Sequence[Parameter]) -> SetParametersResult:
        try:
            self.parameters = apply_parameter_changes(
                self.parameters, changes, is_configured=self._loader is not None
            )
        except SettingsError as error:
            return SetParametersResult(successful=False, reason=str(error))
        if self._pipeline is not None:
            self._pipeline.set_parameters(self.parameters)
        return SetParametersResult(successful=True)

    def _on_timer(self) -> None:
        if self._loader is not None:
            self._update_pipeline(self._loader)
        self._bond.close_if_broken()
        self._diagnostics.publish_statuses(self._get_statuses())

    def _update_pipeline(self, loader: DetectorLoader) -> None:
        self.error_message = self.error_message or loader.error_message
        detector = loader.detector
        if not self._is_active or self.error_message or detector is None or self._outputs is None:
            return
        try:
            if self._pipeline is None:
                self._pipeline = LivePipeline(self, self.parameters, detector, self._outputs)
            self._pipeline.set_detector(detector)
            self._pipeline.poll_inputs()
        # An invalid subscription QoS override is raised here, as one of several rclpy types.
        except Exception as error:
            self.error_message = str(error)

    def _get_statuses(self) -> dict[str, Status]:
        if self.error_message:
            model_status = Status(DiagnosticLevel.ERROR, self.error_message)
        elif self._loader is not None:
            model_status = self._loader.get_status()
        else:
            model_status = Status(DiagnosticLevel.STALE, "unconfigured")
        if self._pipeline is not None:
            return self._pipeline.get_statuses(model_status)
        idle_status = Status(
            DiagnosticLevel.STALE, "waiting for the model" if self._is_active else "not active"
        )
        names = ("rgb", "thermal", "sync", "inference", "alignment")
        return dict.fromkeys(names, idle_status) | {"inference": model_status}


def create_rasod_node() -> RasodNode:
    """Construct the node, with any remapping rules that `find_required_remappings` reports."""
    node = RasodNode()
    if not (remappings := find_required_remappings(node)):
        return node
    # Names can be resolved only on a node, and a node's rules are fixed at its construction.
    node.destroy_node()
    del node
    gc.collect()
    return RasodNode(remappings)


def _reject_invalid_transition(
    change_state: Callable[[Any, Any], Any], request: Any, response: Any
) -> Any:
    """Call `change_state`, whose exception for an unavailable transition would end the process."""
    try:
        return change_state(request, response)
    except RuntimeError:
        logger.warning(
            "lifecycle transition %d is not available in the current state", request.transition.id
        )
        response.success = False
        return response


def _check_resources(parameters: Parameters) -> None:
    """Raise `RasodError` if a file or a ROS package that `parameters` requires is missing."""
    ModelFile(parameters.model)
    if parameters.alignment:
        Alignment.load(parameters.alignment)
    if parameters.ignore_mask:
        IgnoreMask(parameters.ignore_mask)
    for package, is_required, fix_hint in (
        ("message_filters", parameters.sync == "message_filters", "set sync to builtin"),
        ("vision_msgs", parameters.detections, "set detections to false"),
    ):
        if is_required and importlib.util.find_spec(package) is None:
            raise SettingsError(
                f"the ROS package {package} is not installed; install it, or {fix_hint}"
            )
