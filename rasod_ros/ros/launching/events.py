"""The launch files' handlers for the exit of a process."""

import shutil

from launch import Action, LaunchContext
from launch.actions import ExecuteProcess, LogInfo, Shutdown
from launch.events.process import ProcessExited

from rasod_ros.errors import RasodError


def shut_down_launch(event: ProcessExited, context: LaunchContext) -> list[Action]:
    """End the launch because the process of `event` exited.

    Raises `RasodError` if its exit code is not 0: only an exception makes `ros2 launch` fail.
    """
    if context.is_shutdown:
        return []
    message = f"{event.process_name} exited with code {event.returncode}, so the launch ends"
    if event.returncode:
        raise RasodError(message)
    return [LogInfo(msg=message), Shutdown(reason=message)]


def clean_shared_memory(event: ProcessExited, context: LaunchContext) -> list[Action]:
    """Delete the Fast DDS segments of dead processes if the process of `event` failed.

    Otherwise each crash of a respawned node would leave 64 MB in /dev/shm.
    """
    if context.is_shutdown or not event.returncode or not shutil.which("fastdds"):
        return []
    return [ExecuteProcess(cmd=["fastdds", "shm", "clean"])]
