"""The heartbeat that Nav2's lifecycle manager requires of each node that it activates."""

import logging
from typing import Any

from rclpy.node import Node

logger = logging.getLogger(__name__)

# The topic and the period that Nav2's lifecycle manager uses. The bond's ID is the node's name.
_BOND_TOPIC = "bond"
_HEARTBEAT_PERIOD_SECONDS = 0.1


class LifecycleManagerBond:
    """Maintain a bondpy bond between `node` and a lifecycle manager, if bondpy is installed."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._bond: Any = None

    def start(self) -> None:
        """Start publishing heartbeats. Without bondpy, log how to configure the manager."""
        try:
            from bondpy.bondpy import Bond
        except ImportError:
            logger.info(
                "the ROS package bondpy is not installed; under Nav2's lifecycle manager, "
                "install it or set the manager's bond_timeout to 0.0"
            )
            return
        self._bond = Bond(self._node, _BOND_TOPIC, self._node.get_name())
        self._bond.heartbeat_period = _HEARTBEAT_PERIOD_SECONDS
        self._bond.start()

    def close_if_broken(self) -> None:
        """Unsubscribe from the shared topic once the bond is broken or has failed to connect."""
        if self._bond is not None and self._bond.is_broken():
            self.close()

    def close(self) -> None:
        """Notify the manager that the bond is broken, and destroy its endpoints."""
        bond, self._bond = self._bond, None
        if bond is None:
            return
        bond.shutdown()
        # bondpy destroys the handles but leaves them registered, which would crash the executor.
        self._node.destroy_subscription(bond.sub)
        self._node.destroy_publisher(bond.pub)
