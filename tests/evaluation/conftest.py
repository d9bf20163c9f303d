import pytest

from rasod_ros.offline.detector_pool import DetectorPool
from rasod_ros.parameters import Parameters


@pytest.fixture(scope="session")
def detector_pool():
    """Return a fast 64-pixel model. It is uncalibrated at this size, so it raises no alarms."""
    return DetectorPool(Parameters(input_size=64))
