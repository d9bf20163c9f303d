from itertools import islice

import pytest

from rasod_ros.data.factory import open_source
from rasod_ros.parameters import Parameters
from tests.helpers.bags import IMAGE_SIZE, SCENE


def test_continuous_source_reuses_rig_and_drops_requested_frames():
    rig, update_times = SCENE.create_rig(Parameters()), []
    frame_iterator = SCENE.iter_frame_pairs(
        rig,
        should_drop=lambda camera, time_seconds: camera == "rgb" and time_seconds > 0.05,
        on_rig_update=update_times.append,
    )
    frames = list(islice(frame_iterator, 4))
    assert [frame.pair.rgb is not None for frame in frames] == [True, True, False, False]
    assert all(frame.rig is rig and frame.pair.rgb_size == IMAGE_SIZE for frame in frames)
    assert update_times == pytest.approx([SCENE.start_time + index / 30 for index in range(4)])


def test_independent_images_do_not_share_a_rig(dataset_directory):
    source = open_source(dataset_directory)
    frames = source.iter_frame_pairs(source.create_rig(Parameters()))
    assert [frame.pair.thermal.sequence_number for frame in frames] == [1] * 4


def test_images_rejected_by_rig_are_read_errors(dataset_directory):
    source = open_source(dataset_directory)
    rig = source.create_rig(Parameters(thermal_crop_top=240))
    assert list(source.iter_frame_pairs(rig)) == []
    stems = [error.partition(":")[0] for error in source.unrecovered_errors]
    assert stems == ["000020", "000070", "000130", "000250"]
