import numpy as np
import pytest

from rasod_ros.data.factory import open_source
from rasod_ros.imaging.homography import make_translation_matrix
from rasod_ros.offline.detector_pool import DetectorPool
from rasod_ros.offline.runner import OfflineRunner
from rasod_ros.parameters import Parameters
from rasod_ros.registration.result import compute_mean_displacement
from rasod_ros.sensors.status import DiagnosticLevel
from tests.helpers.cameras import render_random_scene, render_thermal_view
from tests.helpers.images import write_image

SIZE = (320, 240)
HOMOGRAPHY = make_translation_matrix(25, 10)


@pytest.fixture
def run_on_shifted_images(tmp_path):
    """A function that returns the outputs, warnings and detector of a run with its parameters."""
    for index in range(4):
        rgb, thermal = render_random_scene(index)
        write_image(tmp_path / "RGB" / f"{index}.png", rgb)
        write_image(tmp_path / "T" / f"{index}.png", render_thermal_view(thermal, HOMOGRAPHY, SIZE))

    def run_offline(**parameter_values):
        detector_pool = DetectorPool(Parameters(input_size=64, **parameter_values))
        runner = OfflineRunner(open_source(tmp_path), detector_pool)
        return [frame.output for frame in runner], runner.get_warnings(), detector_pool.detector

    return run_offline


def test_every_image_has_the_same_correction_in_each_run(run_on_shifted_images):
    outputs, warnings, detector = run_on_shifted_images()
    (alignment,) = {output.result.alignment for output in outputs + run_on_shifted_images()[0]}
    assert compute_mean_displacement(HOMOGRAPHY, np.array(alignment.homography), SIZE, SIZE) < 1
    pair = outputs[0].pair
    expected = detector(pair.rgb.image, pair.thermal.image, alignment=alignment)
    assert np.array_equal(outputs[0].result.inputs.thermal, expected.inputs.thermal)
    assert warnings[0].startswith("alignment in 4 of 4 frames is corrected: thermal is 27 px off")


def test_without_auto_align_only_rgb_is_used_and_each_frame_reports_it(run_on_shifted_images):
    outputs, _, detector = run_on_shifted_images(auto_align=False, reliability_warn=0)
    for output in outputs:
        assert np.array_equal(
            output.result.saliency, detector(output.pair.rgb.image, None).saliency
        )
        statuses = output.get_statuses()
        assert statuses["alignment"].level == DiagnosticLevel.WARN
        assert statuses["alignment"].values["state"] == "misaligned"
        assert statuses["thermal"].values["reliability"] == 0
        assert "misaligned" in statuses["thermal"].message
