import pytest

from rasod_ros.imaging.types import CAMERAS
from rasod_ros.ros.tools.soak_results import FaultEpisode, SoakTestResults
from rasod_ros.sensors.camera_monitor import STATE_KEY, CameraState
from rasod_ros.sensors.status import DiagnosticLevel, Status


def make_status(level, state):
    return Status(level, "", {STATE_KEY: state.value})


def find_failures(
    *,
    has_output=lambda seconds: True,
    memory_growth_percent=0,
    stopped_cameras=("rgb",),
    reported_cameras=None,
    reported_state=CameraState.STOPPED,
):
    """Evaluate a 20 s soak test in which `stopped_cameras` stop from 10 s to 15 s."""
    ok_statuses = dict.fromkeys(CAMERAS, make_status(DiagnosticLevel.OK, CameraState.HEALTHY))
    fault_statuses = ok_statuses | dict.fromkeys(
        reported_cameras or stopped_cameras, make_status(DiagnosticLevel.ERROR, reported_state)
    )
    input_times_seconds = [index / 30 for index in range(600)]
    results = SoakTestResults(
        warmup_episode_count=1,
        episodes=[
            FaultEpisode("healthy", CAMERAS, None, 0, 10, ok_statuses),
            FaultEpisode("stop", stopped_cameras, CameraState.STOPPED, 10, 15, fault_statuses),
            FaultEpisode("healthy", CAMERAS, None, 15, 20, ok_statuses),
        ],
        input_times_seconds=input_times_seconds,
        output_times_seconds=list(filter(has_output, input_times_seconds)),
        private_memory_bytes=[50, 100, 100 + memory_growth_percent],
    )
    return results.build_report().failures


def test_stall_and_memory_growth_below_limits_pass():
    assert not find_failures(
        has_output=lambda seconds: not 10 < seconds < 10.9, memory_growth_percent=4
    )


def test_no_output_is_required_while_both_cameras_are_stopped():
    assert not find_failures(
        has_output=lambda seconds: not 10 < seconds < 15.1, stopped_cameras=CAMERAS
    )


@pytest.mark.parametrize(
    ("options", "expected_failure"),
    [
        ({"has_output": lambda seconds: not 10 < seconds < 11.2}, "stalled for 1.2 s"),
        ({"has_output": lambda seconds: seconds < 18.8}, "stalled for 1.2 s"),
        ({"has_output": lambda seconds: not 11 < seconds < 15 or seconds % 1 < 0.5}, "'stop', 50%"),
        ({"reported_cameras": ("thermal",)}, "status was incorrect"),
        ({"reported_cameras": CAMERAS}, "status was incorrect"),
        ({"reported_state": CameraState.ALL_REJECTED}, "status was incorrect"),
        ({"memory_growth_percent": 6}, "memory grew by 6%"),
    ],
)
def test_each_violated_criterion_is_reported(options, expected_failure):
    (failure,) = find_failures(**options)
    assert expected_failure in failure


@pytest.mark.parametrize(("state", "expected"), [("corrected", True), ("verified", False)])
def test_misalignment_must_be_reported_by_the_alignment_status(state, expected):
    statuses = dict.fromkeys(CAMERAS, make_status(DiagnosticLevel.OK, CameraState.HEALTHY))
    statuses["alignment"] = Status(DiagnosticLevel.OK, "", {STATE_KEY: state})
    episode = FaultEpisode("knocked", ("thermal",), None, 0, 12, statuses, is_misaligned=True)
    assert episode.is_diagnosed_correctly is expected
