"""Declaration and validation of `Parameters` as ROS parameters."""

from collections.abc import Sequence

import msgspec
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter

from rasod_ros.errors import SettingsError
from rasod_ros.parameters import (
    PARAMETER_SPECS,
    Parameters,
    ParameterSpec,
    select_node_values,
)
from rasod_ros.utils.schema import parse_settings


def declare_parameters(node: Node) -> Parameters:
    """Validate the parameter overrides of `node`, declare every parameter and return the values.

    Raises `SettingsError` for an invalid value or a misspelled name.
    """
    # rclpy has no public accessor for undeclared overrides, which include misspelled ones.
    overrides = {name: override.value for name, override in node._parameter_overrides.items()}
    values, warnings = select_node_values(overrides)
    for warning in warnings:
        node.get_logger().warning(warning)
    parameters = parse_settings(Parameters, values, origin="parameters")
    for name, spec in PARAMETER_SPECS.items():
        value = getattr(parameters, name)
        node.declare_parameter(name, value, _make_descriptor(spec, value), ignore_override=True)
    return parameters


def apply_parameter_changes(
    current: Parameters, changes: Sequence[Parameter], *, is_configured: bool
) -> Parameters:
    """Return a copy of `current` with `changes` applied.

    Raises `SettingsError` for an invalid value, or if `is_configured` and a parameter that is
    not dynamic would change.
    """
    values = {change.name: change.value for change in changes if change.name in PARAMETER_SPECS}
    updated = parse_settings(
        Parameters, msgspec.structs.asdict(current) | values, origin="rejected"
    )
    for name, value in values.items():
        is_read_only = is_configured and not PARAMETER_SPECS[name].dynamic
        if is_read_only and getattr(updated, name) != getattr(current, name):
            raise SettingsError(
                f"{name} can change to {value!r} only while the node is unconfigured"
            )
    return updated


def _make_descriptor(spec: ParameterSpec, value: object) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(description=spec.description)
    if spec.choices:
        descriptor.additional_constraints = f"One of: {', '.join(spec.choices)}"
    if spec.limits is None:
        return descriptor
    minimum, maximum = spec.limits
    if isinstance(value, float):
        # Dynamic typing lets `ros2 param set` pass 30 for 30.0.
        descriptor.dynamic_typing = True
        descriptor.floating_point_range = [
            FloatingPointRange(from_value=float(minimum), to_value=float(maximum))
        ]
    else:
        descriptor.integer_range = [IntegerRange(from_value=minimum, to_value=maximum)]
    return descriptor
