import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from rasod_ros.dds import (
    get_node_profile_environment,
    get_profile_environment,
    get_transport_hint,
    isolate_dds_domain,
)

OLD_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
NEW_VARIABLE = "FASTDDS_DEFAULT_PROFILES_FILE"
RANGE_VARIABLE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
DISTRIBUTIONS = ("humble", "jazzy", "kilted", "rolling")


def read_profile(environment):
    (profile_path,) = get_profile_environment(environment).values()
    return Path(profile_path).read_text()


def list_distributions_without_profile(environment):
    return [
        name
        for name in DISTRIBUTIONS
        if not get_profile_environment(environment | {"ROS_DISTRO": name})
    ]


@pytest.mark.parametrize(("shm_megabytes", "segment_megabytes"), [(4096, 64), (64, 8)])
def test_profile_keeps_udp_and_fits_shared_memory(monkeypatch, shm_megabytes, segment_megabytes):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(total=shm_megabytes << 20))
    assert f"<segment_size>{segment_megabytes << 20}<" in read_profile({})
    assert "UDPv4" in read_profile({})


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"ROS_LOCALHOST_ONLY": "1"}, DISTRIBUTIONS[:2]),
        ({"ROS_LOCALHOST_ONLY": "0"}, ()),
        ({RANGE_VARIABLE: "LOCALHOST"}, DISTRIBUTIONS[1:]),
        ({RANGE_VARIABLE: "OFF"}, DISTRIBUTIONS[1:]),
        ({RANGE_VARIABLE: "invalid"}, DISTRIBUTIONS[1:]),
        ({RANGE_VARIABLE: "SUBNET"}, ()),
    ],
)
def test_udp_is_omitted_only_where_rcl_limits_discovery_to_localhost(environment, expected):
    profiles = {name: read_profile(environment | {"ROS_DISTRO": name}) for name in DISTRIBUTIONS}
    assert tuple(name for name in DISTRIBUTIONS if "UDPv4" not in profiles[name]) == expected


@pytest.mark.parametrize(
    ("variable", "expected"),
    [
        (OLD_VARIABLE, DISTRIBUTIONS),
        (NEW_VARIABLE, DISTRIBUTIONS[2:]),
        ("FASTDDS_BUILTIN_TRANSPORTS", DISTRIBUTIONS),
    ],
)
def test_user_variable_takes_precedence_where_it_is_read(variable, expected):
    assert list_distributions_without_profile({variable: "custom"}) == list(expected)


@pytest.mark.parametrize(
    ("product_name", "expected"), [("FASTRTPS", DISTRIBUTIONS[:2]), ("FASTDDS", DISTRIBUTIONS[2:])]
)
def test_default_file_takes_precedence_where_it_is_read(
    tmp_path, monkeypatch, product_name, expected
):
    monkeypatch.chdir(tmp_path)
    Path(f"DEFAULT_{product_name}_PROFILES.xml").touch()
    assert list_distributions_without_profile({}) == list(expected)


@pytest.mark.parametrize(
    ("version", "expected"), [("7.1.5", OLD_VARIABLE), ("9.1.0", NEW_VARIABLE)]
)
def test_rclpy_version_selects_the_variable_without_ros_distro(monkeypatch, version, expected):
    monkeypatch.setattr("importlib.metadata.version", lambda _: version)
    assert list(get_profile_environment({})) == [expected]


@pytest.mark.parametrize(
    ("rmem_max", "environment", "expected"),
    [
        ("4194304\n", {}, ["fastdds_udp_input.xml"]),
        ("212992\n", {}, ["fastdds.xml"]),
        (None, {}, ["fastdds.xml"]),
        ("4194304\n", {RANGE_VARIABLE: "LOCALHOST"}, ["fastdds_local.xml"]),
        ("4194304\n", {OLD_VARIABLE: "custom.xml"}, []),
    ],
)
def test_node_receives_over_udp_only_with_large_socket_buffers(
    tmp_path, monkeypatch, rmem_max, environment, expected
):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(total=1 << 32))
    monkeypatch.setattr("rasod_ros.dds._SOCKET_BUFFER_LIMIT_PATH", tmp_path / "rmem_max")
    if rmem_max:
        (tmp_path / "rmem_max").write_text(rmem_max)
    variables = get_node_profile_environment(environment | {"ROS_DISTRO": "jazzy"})
    assert [Path(path).name for path in variables.values()] == expected


def test_transport_hint_matches_the_middleware():
    assert f"export {OLD_VARIABLE}=" in get_transport_hint({"ROS_DISTRO": "jazzy"})
    assert f"export {NEW_VARIABLE}=" in get_transport_hint({"ROS_DISTRO": "kilted"})
    assert "troubleshooting" in get_transport_hint({"RMW_IMPLEMENTATION": "rmw_cyclonedds_cpp"})


def test_isolation_replaces_the_domain_peers_and_profile(monkeypatch):
    robot_environment = {"ROS_DISTRO": "kilted", "ROS_STATIC_PEERS": "robot", OLD_VARIABLE: "a.xml"}
    monkeypatch.setattr(os, "environ", robot_environment | {"ROS_DOMAIN_ID": "110"})
    monkeypatch.setattr("rasod_ros.dds._PRIVATE_DOMAIN_IDS", range(110, 112))
    for _ in range(20):
        previous_domain_id = os.environ["ROS_DOMAIN_ID"]
        isolate_dds_domain()
        assert {previous_domain_id, os.environ["ROS_DOMAIN_ID"]} == {"110", "111"}
    assert not {"ROS_STATIC_PEERS", OLD_VARIABLE} & os.environ.keys()
    assert "UDPv4" not in Path(os.environ[NEW_VARIABLE]).read_text()
