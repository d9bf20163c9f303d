"""Run the ROS 2 node; parameters and remappings follow --ros-args."""

from argparse import ArgumentParser, Namespace

from rasod_ros.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    """Make `parser` accept `--ros-args` and no other option."""
    parser.usage = "rasod node [--ros-args -p NAME:=VALUE -r FROM:=TO --params-file FILE]"
    options.accept_ros_arguments(parser)


def run_command(args: Namespace) -> None:
    """Run the node with `args.ros_arguments` until it is shut down."""
    from rasod_ros.ros.node.main import run_node

    run_node(args.ros_arguments)
