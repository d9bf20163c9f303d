"""An example consumer: publishes the target's pixel while at least one camera is reliable."""

import contextlib

import message_filters
import numpy as np
import rclpy
from cv_bridge import CvBridge
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Point, PointStamped
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Bool, Int32


class ExampleConsumerNode(Node):
    """Publish `look_at` (the target, in RGB pixels) and `trusted` (whether it is usable).

    `target_id` has the target's track ID, or -1. Each new target is logged with its temperature
    and distance, where they are known. The parameter `min_reliability`, from 0 to 1, is the
    threshold for the better camera.
    """

    def __init__(self) -> None:
        super().__init__("rasod_example")
        self._min_reliability = self.declare_parameter("min_reliability", 0.5).value
        self._bridge = CvBridge()
        self._look_at_publisher = self.create_publisher(PointStamped, "look_at", 5)
        self._trusted_publisher = self.create_publisher(Bool, "trusted", 5)
        self._target_id_publisher = self.create_publisher(Int32, "target_id", 5)
        self._last_target_id = -1
        self._last_rejection_reason: str | None = None
        # With both cameras stopped the node publishes nothing, so the consumer needs a timeout.
        self._watchdog = self.create_timer(
            1.0, lambda: self._publish_trusted("there is no saliency")
        )
        subscribers = [
            message_filters.Subscriber(self, Image, "saliency"),
            message_filters.Subscriber(self, DiagnosticArray, "saliency/reliability"),
        ]
        # All outputs of one frame have the same stamp, so exact synchronization applies.
        synchronizer = message_filters.TimeSynchronizer(subscribers, queue_size=10)
        synchronizer.registerCallback(self._on_frame)

    def _on_frame(self, saliency: Image, reliability: DiagnosticArray) -> None:
        self._watchdog.reset()
        values = {
            status.name: {entry.key: entry.value for entry in status.values}
            for status in reliability.status
        }
        # An uncalibrated model reports 1 for any live camera, even a covered one.
        if values["rgb"]["calibrated"] != "true":
            self._publish_trusted("the model is not calibrated to estimate reliability")
            return
        max_reliability = max(float(values[camera]["reliability"]) for camera in ("rgb", "thermal"))
        if max_reliability < self._min_reliability:
            self._publish_trusted("both cameras are below min_reliability")
            return
        self._publish_trusted("")
        target = values["target"]
        self._publish_target_id(target)
        rows, columns = np.nonzero(self._bridge.imgmsg_to_cv2(saliency) > 127)
        # While the target is not visible, the nearest salient pixel belongs to another object.
        if target.get("visible") == "true" and len(rows):
            # The centroid of a concave object can lie outside it; use the nearest salient pixel.
            index = np.hypot(columns - float(target["x"]), rows - float(target["y"])).argmin()
            pixel = Point(x=float(columns[index]), y=float(rows[index]))
            self._look_at_publisher.publish(PointStamped(header=saliency.header, point=pixel))

    def _publish_target_id(self, target: dict[str, str]) -> None:
        target_id = int(target.get("id", -1))
        self._target_id_publisher.publish(Int32(data=target_id))
        if target_id not in (-1, self._last_target_id):
            keys = ("temperature_median_c", "temperature_max_c", "distance_m")
            measurements = "".join(f", {key} {target[key]}" for key in keys if key in target)
            self.get_logger().info(f"following track {target_id}{measurements}")
            self._last_target_id = target_id

    def _publish_trusted(self, rejection_reason: str) -> None:
        """Publish true if `rejection_reason` is empty, else false, and log each change."""
        self._trusted_publisher.publish(Bool(data=not rejection_reason))
        if rejection_reason != self._last_rejection_reason:
            self.get_logger().info(
                f"target rejected: {rejection_reason}" if rejection_reason else "target accepted"
            )
        self._last_rejection_reason = rejection_reason


def main() -> None:
    """Spin the example node until SIGINT."""
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(ExampleConsumerNode())
    rclpy.try_shutdown()


if __name__ == "__main__":
    main()
