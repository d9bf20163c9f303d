"""Fast DDS environment variables for large images and for traffic that stays on one host.

Launch files import this module, so it depends on the standard library only.
"""

import os
import random
import shlex
import shutil
import tempfile
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

from rasod_ros.utils.files import write_text_atomically
from rasod_ros.utils.resources import get_resource_path

SEGMENT_BYTES = 64 * 2**20
"""The shared-memory segment size in the bundled profiles."""

_FAST_DDS_2_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
_FAST_DDS_3_VARIABLE = "FASTDDS_DEFAULT_PROFILES_FILE"
_TRANSPORTS_VARIABLE = "FASTDDS_BUILTIN_TRANSPORTS"
_NETWORK_PROFILE = "config/fastdds.xml"
_LOCAL_PROFILE = "config/fastdds_local.xml"
_UDP_INPUT_PROFILE = "config/fastdds_udp_input.xml"
_SOCKET_BUFFER_LIMIT_PATH = Path("/proc/sys/net/core/rmem_max")
# The kernel doubles this limit, so a socket then holds a 1920×1080 RGB frame and a thermal one.
_MIN_SOCKET_BUFFER_BYTES = 4 * 2**20
# /dev/shm must hold a segment for each of this many processes.
_MIN_SEGMENT_COUNT = 8
# Robots avoid these domain IDs, because their UDP ports are in Linux's ephemeral range.
_PRIVATE_DOMAIN_IDS = range(102, 215)
# The first rclpy major version of each distribution that changed the variables.
_RCLPY_MAJOR_VERSIONS = {"kilted": 8, "jazzy": 4, "humble": 0}


def get_profile_variable(environment: Mapping[str, str]) -> str:
    """Return the variable that names the XML profile in the distribution of `environment`."""
    return _FAST_DDS_3_VARIABLE if _uses_fast_dds_3(environment) else _FAST_DDS_2_VARIABLE


def find_user_profile(environment: Mapping[str, str]) -> Path | None:
    """Return the XML profile that Fast DDS loads under `environment`, or None.

    Fast DDS 2 ignores the names of version 3. With version 3, ROS still reads the old variable.
    """
    for variable in (get_profile_variable(environment), _FAST_DDS_2_VARIABLE):
        if environment.get(variable):
            return Path(environment[variable])
    product_name = "FASTDDS" if _uses_fast_dds_3(environment) else "FASTRTPS"
    default_path = Path(f"DEFAULT_{product_name}_PROFILES.xml")
    return default_path if default_path.exists() else None


def select_profile(environment: Mapping[str, str]) -> Path:
    """Return the bundled profile for `environment`: without UDP if ROS is limited to localhost."""
    return _get_sized_profile(
        _LOCAL_PROFILE if _is_localhost_only(environment) else _NETWORK_PROFILE
    )


def get_profile_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables to add to `environment`; none if it configures the transports."""
    if find_user_profile(environment) or environment.get(_TRANSPORTS_VARIABLE):
        return {}
    return {get_profile_variable(environment): str(select_profile(environment))}


def get_node_profile_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """Return `get_profile_environment` for the node, which receives over UDP where that is safer.

    A shared-memory segment belongs to the sender, but a socket buffer belongs to the receiver.
    """
    variables = get_profile_environment(environment)
    if _is_localhost_only(environment) or _read_socket_buffer_limit() < _MIN_SOCKET_BUFFER_BYTES:
        return variables
    return {name: str(_get_sized_profile(_UDP_INPUT_PROFILE)) for name in variables}


def get_transport_hint(environment: Mapping[str, str]) -> str:
    """Return the fix hint for lost large frames on the middleware that `environment` selects."""
    if "fastrtps" not in (environment.get("RMW_IMPLEMENTATION") or "fastrtps"):
        return "increase the transport's buffer sizes as described in docs/troubleshooting.md"
    profile_path = shlex.quote(str(select_profile(environment)))
    command = f"export {get_profile_variable(environment)}={profile_path}"
    return f"for both the camera driver and this node, set: {command}"


def isolate_dds_domain() -> None:
    """Restrict this process and its children to shared memory in a random private domain."""
    for variable in (
        _FAST_DDS_2_VARIABLE,
        _FAST_DDS_3_VARIABLE,
        _TRANSPORTS_VARIABLE,
        "ROS_DISCOVERY_SERVER",
        "ROS_LOCALHOST_ONLY",
        "ROS_STATIC_PEERS",
        "ROS_SUPER_CLIENT",
    ):
        os.environ.pop(variable, None)
    domain_ids = set(map(str, _PRIVATE_DOMAIN_IDS)) - {os.getenv("ROS_DOMAIN_ID")}
    os.environ.update(
        {
            "RMW_IMPLEMENTATION": "rmw_fastrtps_cpp",
            get_profile_variable(os.environ): str(_get_sized_profile(_LOCAL_PROFILE)),
            "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
            "ROS_DOMAIN_ID": random.SystemRandom().choice(list(domain_ids)),
        }
    )


def _read_socket_buffer_limit() -> int:
    """Return net.core.rmem_max in bytes, or 0 in a container that does not expose it."""
    try:
        return int(_SOCKET_BUFFER_LIMIT_PATH.read_text())
    except OSError:
        return 0


def _get_distribution(environment: Mapping[str, str]) -> str:
    """Return the ROS distribution's name. Names sort in release order, with `rolling` last."""
    if distribution := environment.get("ROS_DISTRO"):
        return distribution
    # ROS wheels set no ROS_DISTRO.
    try:
        major_version = int(metadata.version("rclpy").partition(".")[0])
    except metadata.PackageNotFoundError:
        return "jazzy"
    return next(
        name for name, min_version in _RCLPY_MAJOR_VERSIONS.items() if major_version >= min_version
    )


def _uses_fast_dds_3(environment: Mapping[str, str]) -> bool:
    return _get_distribution(environment) >= "kilted"


def _is_localhost_only(environment: Mapping[str, str]) -> bool:
    """Return whether rcl limits discovery to this host.

    rcl reads ROS_LOCALHOST_ONLY up to Jazzy, and ROS_AUTOMATIC_DISCOVERY_RANGE from Iron on. It
    treats an invalid range as LOCALHOST.
    """
    distribution = _get_distribution(environment)
    if distribution <= "jazzy" and environment.get("ROS_LOCALHOST_ONLY", "").startswith("1"):
        return True
    discovery_range = environment.get("ROS_AUTOMATIC_DISCOVERY_RANGE", "")
    return distribution >= "iron" and discovery_range not in ("", "SUBNET", "SYSTEM_DEFAULT")


def _get_sized_profile(relative_path: str) -> Path:
    """Return a bundled profile, or a copy with a smaller segment if /dev/shm is small."""
    profile_path = get_resource_path(relative_path)
    segment_bytes = shutil.disk_usage("/dev/shm").total // _MIN_SEGMENT_COUNT
    if not 0 < segment_bytes < SEGMENT_BYTES:
        return profile_path
    copy_path = Path(tempfile.gettempdir()) / f"rasod_{os.getuid()}_{profile_path.name}"
    profile_text = profile_path.read_text().replace(str(SEGMENT_BYTES), str(segment_bytes))
    write_text_atomically(copy_path, profile_text)
    return copy_path
