"""Start the RA-SOD node. `ros2 launch rasod_ros rasod.launch.py --show-args` lists the arguments.

Import only the standard library, PyYAML and ROS here, directly or through `rasod_ros`.
"""

import os
from typing import Any

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.logging import get_logger
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from rasod_ros.dds import get_profile_environment
from rasod_ros.ros.launching.arguments import (
    collect_parameter_overrides,
    describe_misspellings,
    describe_parameters,
    list_parameter_files,
    parse_argument,
)
from rasod_ros.ros.launching.events import clean_shared_memory, shut_down_launch
from rasod_ros.utils.resources import get_resource_path

RESPAWN_DELAY_SECONDS = 1.0
# Name: (default, description). A parameter's argument is empty by default, so params_file applies.
ARGUMENTS = {
    "rgb_topic": ("rgb/image_raw", "The RGB camera's Image or CompressedImage topic."),
    "thermal_topic": ("thermal/image_raw", "The thermal camera's Image or CompressedImage topic."),
    "depth_topic": ("depth/image_raw", "An optional depth topic that is registered to RGB."),
    "camera": ("", "A thermal preset: boson, infiray, lepton, lepton_radiometric, optris or seek."),
    "namespace": ("", "The namespace of the node and its relative topics."),
    "params_file": ("", "A parameter file such as config/rasod.yaml. Arguments override it."),
    "use_sim_time": ("", "true to follow /clock."),
    "respawn": ("false", "true to restart the node when it exits; false ends the launch."),
    "rviz": ("false", "true to open RViz on the outputs."),
} | {name: ("", description) for name, description in describe_parameters().items()}


def generate_launch_description() -> LaunchDescription:
    """Declare every argument, and create the nodes once the values are known."""
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=_create_nodes)])


def _create_nodes(context: LaunchContext) -> list[Action]:
    arguments = context.launch_configurations
    for warning in describe_misspellings(context.argv, ARGUMENTS):
        get_logger("rasod").warning(warning)
    # launch_ros would parse a bare string as YAML, so that a model named `1` became an integer.
    overrides = {
        name: ParameterValue(value, value_type=str) if isinstance(value, str) else value
        for name, value in collect_parameter_overrides(arguments).items()
    }
    respawn = parse_argument("respawn", arguments["respawn"], bool)
    common_options: dict[str, Any] = {
        "namespace": arguments["namespace"],
        "output": "screen",
    }
    nodes = [
        Node(
            package="rasod_ros",
            executable="rasod_node",
            name="rasod",
            # Later entries take precedence.
            parameters=[
                *map(str, list_parameter_files(arguments["params_file"])),
                *([overrides] if overrides else []),
            ],
            remappings=[
                (f"{camera}/image_raw", arguments[f"{camera}_topic"])
                for camera in ("rgb", "thermal", "depth")
            ],
            respawn=respawn,
            respawn_delay=RESPAWN_DELAY_SECONDS,
            on_exit=clean_shared_memory if respawn else shut_down_launch,
            **common_options,
        )
    ]
    if parse_argument("rviz", arguments["rviz"], bool):
        nodes.append(
            Node(
                package="rviz2",
                executable="rviz2",
                additional_env=get_profile_environment(os.environ),
                arguments=["-d", str(get_resource_path("config/rasod.rviz"))],
                parameters=[{"use_sim_time": overrides.get("use_sim_time", False)}],
                **common_options,
            )
        )
    return nodes
