"""Run the node on a bag, on simulated time, and exit at the end of the bag.

The arguments of rasod.launch.py, such as model, params_file and rviz, apply here too.
Import only the standard library, PyYAML and ROS here, directly or through `rasod_ros`.
"""

from pathlib import Path

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    GroupAction,
    IncludeLaunchDescription,
    OpaqueFunction,
)
from launch_ros.actions import Node

from rasod_ros.errors import SettingsError
from rasod_ros.ros.launching.events import shut_down_launch

# Options of `rasod replay`. An empty one is omitted.
PLAYER_OPTIONS = {
    "rgb_topic": "The bag's RGB topic, if the choice is ambiguous; or none.",
    "thermal_topic": "The bag's thermal topic, if the choice is ambiguous; or none.",
    "depth_topic": "The bag's depth topic, if it is not detected as registered to RGB; or none.",
    "mask_topic": "The bag's mask topic, which is published on `mask`.",
    "start": "The start time, in seconds from the beginning of the bag.",
    "end": "The end time, in seconds from the beginning of the bag.",
    "speed": "The playback speed, as a multiple of real time.",
}
# The player publishes on the node's default topics.
NODE_ARGUMENTS = {
    "use_sim_time": "true",
    "rgb_topic": "rgb/image_raw",
    "thermal_topic": "thermal/image_raw",
    "depth_topic": "depth/image_raw",
}


def generate_launch_description() -> LaunchDescription:
    """Declare the player's arguments, and start the player and the node."""
    node_launch = IncludeLaunchDescription(
        str(Path(__file__).with_name("rasod.launch.py")), launch_arguments=NODE_ARGUMENTS.items()
    )
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="A ROS 2 or ROS 1 bag's directory or file."),
            *(
                DeclareLaunchArgument(name, default_value="", description=description)
                for name, description in PLAYER_OPTIONS.items()
            ),
            DeclareLaunchArgument(
                "force",
                default_value="false",
                choices=["true", "false"],
                description="Play even if the camera topics already have a publisher.",
            ),
            OpaqueFunction(function=_create_player),
            GroupAction([node_launch]),
        ]
    )


def _create_player(context: LaunchContext) -> list[Action]:
    arguments = context.launch_configurations
    bag_path = Path(arguments["bag"]).expanduser().absolute()
    if not bag_path.exists():
        raise SettingsError(f"bag {bag_path} does not exist")
    options = [
        f"--{name.replace('_', '-')}={arguments[name]}"
        for name in PLAYER_OPTIONS
        if arguments[name]
    ]
    if arguments["force"] == "true":
        options.append("--force")
    return [
        Node(
            package="rasod_ros",
            executable="rasod",
            exec_name="replay",
            namespace=arguments.get("namespace", ""),
            arguments=["replay", str(bag_path), *options],
            output="screen",
            on_exit=shut_down_launch,
        )
    ]
