"""The node in a subprocess, with two simulated cameras and subscribers in the test process."""

import contextlib
import functools
import itertools
import tempfile
import threading
import time
from collections import defaultdict, deque
from pathlib import Path

import pytest

pytest.importorskip("rclpy", reason="needs ROS 2, or the `ros` extra")

from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image

from rasod_ros.data.synthetic import SyntheticScene
from rasod_ros.imaging.types import CAMERAS
from rasod_ros.ros.messages import parse_diagnostic_array
from rasod_ros.ros.tools.camera_faults import NO_FAULT, FaultyCamera
from rasod_ros.ros.tools.node_process import start_node_process
from rasod_ros.ros.tools.player import limit_rate
from rasod_ros.sensors.frames import get_stamp_ns
from rasod_ros.sensors.status import DiagnosticLevel

IMAGE_SIZE = (160, 120)
RATE_HZ = 20
# Reliability is not calibrated at this input size, so tests of its warning use `native_input_size`.
_LOW_RESOLUTION_PARAMETERS = {"input_size": 64}
_NAMESPACES = (f"/robot{index}" for index in itertools.count())


@functools.cache
def get_scene_frames():
    scene = SyntheticScene(IMAGE_SIZE, inject_failures=False)
    return [scene[index] for index in range(40, 50)]


def make_ros_arguments(*arguments, **parameters):
    """Format `parameters` without validation, so that tests can pass invalid ones."""
    overrides = [part for name, value in parameters.items() for part in ("-p", f"{name}:={value}")]
    return ["--ros-args", *overrides, *arguments]


class NodeHarness:
    """Drives a `NodeProcess`. Its checks poll for a condition, so CPU load only delays them."""

    def __init__(self, node_process, log_path):
        self.node_process, self._log_path = node_process, log_path
        self.client_node, self.process = node_process.client_node, node_process.process
        self.cameras = {camera: FaultyCamera(camera) for camera in CAMERAS}
        self.publish_functions = {
            camera: publisher.publish
            for camera, publisher in node_process.player.publishers.items()
        }
        self.get_next_stamp_ns = time.time_ns
        self.sent_stamps_ns = []
        self.received_messages = defaultdict(lambda: deque(maxlen=200))
        self.subscribe("saliency", Image)
        self.subscribe("saliency/reliability", DiagnosticArray)

    @property
    def log_text(self):
        return self._log_path.read_text()

    def subscribe(self, topic, message_type):
        messages = self.received_messages[topic]
        self.node_process.subscribe(topic, message_type, lambda message: messages.append(message))

    def wait_until(self, condition, description):
        try:
            self.node_process.wait_until(condition, description)
        except Exception as error:
            diagnostics = self.node_process.diagnostics
            raise AssertionError(f"{error}\n{diagnostics}\n{self.log_text}") from None

    @contextlib.contextmanager
    def stream_cameras(self):
        stop_event = threading.Event()

        def publish_frames():
            for frame in limit_rate(itertools.cycle(get_scene_frames()), RATE_HZ):
                if stop_event.is_set():
                    return
                self.sent_stamps_ns.append(stamp_ns := self.get_next_stamp_ns())
                for camera, faulty_camera in self.cameras.items():
                    if message := faulty_camera.build_message(getattr(frame, camera), stamp_ns):
                        self.publish_functions[camera](message)

        thread = threading.Thread(target=publish_frames)
        thread.start()
        try:
            yield self
        finally:
            stop_event.set()
            thread.join()

    def get_source_frame(self, message):
        """Return the scene frame that was sent with the stamp of `message`."""
        frames = get_scene_frames()
        return frames[self.sent_stamps_ns.index(get_stamp_ns(message)) % len(frames)]

    def get_received_stamps(self, topic):
        return [get_stamp_ns(message) for message in list(self.received_messages[topic])]

    def set_faults(self, **fault_names):
        """Set each named camera's fault, and clear the other's."""
        for camera, faulty_camera in self.cameras.items():
            faulty_camera.fault_name = fault_names.get(camera, NO_FAULT)

    def wait_for_status(self, name, level=None, substring=""):
        """Return the diagnostic `name` once it has `level` and its message has `substring`."""
        status = None

        def has_expected_status():
            nonlocal status
            status = self.node_process.diagnostics.get(name)
            return status and level in (None, status.level) and substring in status.message

        self.wait_until(has_expected_status, f"{name} to be {level!r} with '{substring}'")
        return status

    def get_status_value(self, name, key):
        return self.wait_for_status(name).values.get(key)

    def wait_until_all_ok(self):
        def are_all_ok():
            levels = [status.level for status in self.node_process.diagnostics.values()]
            return levels == [DiagnosticLevel.OK] * 5

        self.wait_until(are_all_ok, "every diagnostic to be OK")

    def wait_for_message(self, topic="saliency", predicate=lambda message: True):
        """Return the first message on `topic` after this call that satisfies `predicate`."""
        messages, matches = self.received_messages[topic], []
        messages.clear()

        def collect_matches():
            matches.extend(filter(predicate, list(messages)))
            return matches

        self.wait_until(collect_matches, f"a message on {topic}")
        return matches[0]

    def wait_for_frame_statuses(self, predicate):
        """Return the next `saliency/reliability` message whose statuses satisfy `predicate`."""
        return self.wait_for_message(
            "saliency/reliability", lambda message: predicate(parse_diagnostic_array(message))
        )

    def wait_for_steady_output(self):
        """Wait until 17 of 20 consecutive frames, sent after this call, have an output."""
        start_index = len(self.sent_stamps_ns)

        def is_output_steady():
            recent_stamps = self.sent_stamps_ns[start_index:-3][-20:]
            return len(set(self.get_received_stamps("saliency")) & set(recent_stamps)) >= 17

        self.wait_until(is_output_steady, "85% of frames to have an output")

    def wait_for_no_output(self):
        """Wait for 0.5 s without a message on `saliency`."""

        def is_output_stopped():
            self.received_messages["saliency"].clear()
            time.sleep(0.5)
            return not self.received_messages["saliency"]

        self.wait_until(is_output_stopped, "the output to stop")

    def call_service(self, service_type, service_name, **fields):
        client = self.client_node.create_client(service_type, f"rasod/{service_name}")
        self.wait_until(client.service_is_ready, service_name)
        future = client.call_async(service_type.Request(**fields))
        self.wait_until(future.done, f"a response from {service_name}")
        return future.result()

    def set_parameter(self, name, value):
        parameter = Parameter(name, value=value).to_parameter_msg()
        return self.call_service(SetParameters, "set_parameters", parameters=[parameter]).results[0]

    @contextlib.contextmanager
    def override_parameter(self, name, value, restored_value):
        assert self.set_parameter(name, value).successful
        yield
        assert self.set_parameter(name, restored_value).successful

    def change_state(self, transition_name):
        transition = Transition(id=getattr(Transition, f"TRANSITION_{transition_name.upper()}"))
        return self.call_service(ChangeState, "change_state", transition=transition).success

    def get_state(self):
        return self.call_service(GetState, "get_state").current_state.label


@contextlib.contextmanager
def open_harness(*arguments, native_input_size=False, process_options=None, **parameters):
    """Start a node and the cameras in a new namespace, which replaces `{ns}` in arguments."""
    namespace = next(_NAMESPACES)
    if not native_input_size:
        parameters = _LOW_RESOLUTION_PARAMETERS | parameters
    arguments = make_ros_arguments("-r", "__ns:={ns}", *arguments, **parameters)
    with (
        tempfile.NamedTemporaryFile() as log_file,
        start_node_process(
            [argument.replace("{ns}", namespace) for argument in arguments],
            namespace=namespace,
            stdout=log_file,
            stderr=log_file,
            **process_options or {},
        ) as node_process,
        NodeHarness(node_process, Path(log_file.name)).stream_cameras() as harness,
    ):
        yield harness
