import numpy as np
import pytest

from rasod_ros.data.conditions import Condition, parse_conditions
from rasod_ros.data.degradations import DEGRADATIONS
from rasod_ros.errors import SettingsError
from rasod_ros.sensors.frames import CameraFrame, FramePair, Header
from tests.helpers.bags import IMAGE_SIZE, SCENE


def sample_degradations(name, image, sample_count=30):
    degrade = DEGRADATIONS[name].apply
    return [degrade(image, np.random.default_rng(seed), 1.0) for seed in range(sample_count)]


def spans_range(values, low, high, tolerance=0.04):
    """Return whether `values` lie in [low, high], up to `tolerance`, and span 60% of it."""
    is_in_range = low * (1 - tolerance) <= min(values) and max(values) <= high * (1 + tolerance)
    return is_in_range and max(values) - min(values) > 0.6 * (high - low)


def test_low_light_gamma_gain_and_noise_are_in_range():
    image = np.repeat(np.uint8([255, 180]), 10_000).reshape(2, 100, 100)
    samples = sample_degradations("low-light", image.reshape(200, 100))
    white_means, gray_means = (
        np.array([sample.reshape(2, -1)[region].mean() for sample in samples]) for region in (0, 1)
    )
    assert spans_range(white_means / 255, 0.1, 0.4)
    assert spans_range(np.log(gray_means / white_means) / np.log(180 / 255), 1.5, 2.5)
    assert spans_range([sample[:100].std() for sample in samples], 1, 4, tolerance=0.06)


def test_noise_sigma_is_in_range():
    assert spans_range(
        [
            sample.std()
            for sample in sample_degradations("noise", np.full((99, 99, 3), 128, np.uint8))
        ],
        20,
        50,
    )


def test_gaussian_sigma_and_motion_length_are_in_range():
    impulse = np.zeros((81, 640), np.float32)
    impulse[40, 320] = 1
    sigmas, lengths = [], []
    for kernel in sample_degradations("blur", impulse, 60):
        points = np.indices(kernel.shape).reshape(2, -1)
        minor_variance, major_variance = np.linalg.eigvalsh(
            np.cov(points, aweights=kernel.clip(0).ravel(), ddof=0)
        )
        if minor_variance > 1:
            sigmas.append(major_variance**0.5)
        else:
            lengths.append((12 * major_variance) ** 0.5 + 1)
    assert spans_range(sigmas, 3, 7) and spans_range(lengths, 15, 41)


def test_hot_block_count_area_and_level_are_in_range():
    samples = sample_degradations("hot-block", np.zeros((120, 160), np.uint8), 60)
    assert spans_range([len(np.unique(sample)) - 1 for sample in samples], 1, 5, tolerance=0)
    assert all(
        sample[sample > 0].min() >= 220 and 0.03 <= (sample > 0).mean() <= 0.4 for sample in samples
    )


def test_contrast_gain_and_noise_are_in_range_and_preserve_mean():
    image = np.repeat(np.uint8([20, 220]), 10_000).reshape(200, 100)
    samples = sample_degradations("contrast", image)
    assert spans_range(
        [(sample[100:].mean() - sample[:100].mean()) / 200 for sample in samples], 0.05, 0.2
    )
    assert spans_range([sample[:100].std() for sample in samples], 1, 2, tolerance=0.06)
    assert all(abs(sample.mean() - 120) < 0.2 for sample in samples)


HEADER = Header(1, "")
PAIR = FramePair(
    *(CameraFrame(name, 1, HEADER, 0, getattr(SCENE[0], name)) for name in ("rgb", "thermal")),
    *(HEADER, IMAGE_SIZE, 0),
)


@pytest.mark.parametrize("name", DEGRADATIONS)
def test_degradation_depends_on_seed_and_stem_and_affects_one_camera(name):
    affected_camera = DEGRADATIONS[name].camera
    other_camera = "rgb" if affected_camera == "thermal" else "thermal"
    reference, repeated, other_seed, other_stem = (
        Condition.parse(name, seed).apply_faults(PAIR, stem, 0)
        for seed, stem in ((0, "a"), (0, "a"), (1, "a"), (0, "b"))
    )
    is_equal = [
        np.array_equal(
            getattr(reference, affected_camera).image, getattr(pair, affected_camera).image
        )
        for pair in (repeated, other_seed, other_stem, PAIR)
    ]
    assert is_equal == [True, False, False, False]
    assert getattr(reference, other_camera) is getattr(PAIR, other_camera)


def test_timed_fault_applies_only_in_its_time_range():
    condition = Condition.parse("noise@1-2.5+no-thermal@4-")
    assert [
        condition.apply_faults(PAIR, "a", seconds).rgb is PAIR.rgb for seconds in (0.9, 1, 2.5)
    ] == [1, 0, 1]
    assert [condition.drops_frame("thermal", seconds) for seconds in (3.9, 4, 1e6)] == [
        False,
        True,
        True,
    ]
    assert not condition.drops_frame("rgb", 5)


def test_all_expands_to_faults_of_available_cameras():
    assert len(parse_conditions(["all"], ("rgb", "thermal"))) == 8
    names = [condition.name for condition in parse_conditions(["all"], ("rgb",))]
    assert names == ["clean", "low-light", "noise", "blur"]


@pytest.mark.parametrize(
    ("spec", "fix_hint"),
    [
        ("lowlight", "low-light"),
        ("all", "name the faults"),
        ("blur@5-2", "blur@2-5"),
        ("blur@x", "blur@2-5"),
        ("blur@.-", "2-5"),
    ],
)
def test_invalid_fault_error_includes_fix_hint(spec, fix_hint):
    with pytest.raises(SettingsError, match=fix_hint):
        Condition.parse(spec)
