import cv2
import numpy as np
import pytest

from rasod_ros.data.images import read_image
from rasod_ros.errors import FrameError
from rasod_ros.imaging.normalization import ThermalNormalizer, normalize_rgb
from rasod_ros.parameters import load_parameters
from tests.helpers.images import compute_mean_absolute_error
from tests.helpers.paths import REPOSITORY_ROOT


@pytest.fixture(scope="module")
def full_range_image(source_frame):
    return ThermalNormalizer()(source_frame.thermal.astype(np.float32))


def test_8_bit_grayscale_is_unchanged(source_frame):
    assert np.array_equal(ThermalNormalizer()(source_frame.thermal), source_frame.thermal)


@pytest.mark.parametrize(
    ("dtype", "offset", "gain"),
    [("u2", 6700, 1.5), ("i2", -200, 2), ("i4", 29315, 8), ("f4", 18, 0.06), ("f8", 291, 0.06)],
)
def test_counts_and_temperatures_are_scaled_to_full_range(full_range_image, dtype, offset, gain):
    raw = (offset + gain * full_range_image.astype(float)).astype(dtype)
    assert (full_range_image.min(), full_range_image.max()) == (0, 255)
    assert compute_mean_absolute_error(ThermalNormalizer()(raw), full_range_image) < 1.5


def test_range_ignores_dead_and_hot_pixels(full_range_image):
    raw = 6700 + full_range_image.astype(np.uint16)
    defects = np.random.default_rng(0).random(raw.shape)
    raw[defects < 0.005], raw[defects > 0.995], raw[:, 300] = 0, 65535, 0
    valid_mask = (raw > 0) & (raw < 65535)
    assert (
        compute_mean_absolute_error(
            ThermalNormalizer()(raw)[valid_mask], full_range_image[valid_mask]
        )
        < 1.5
    )


@pytest.mark.parametrize(
    ("dtype", "offset", "gain", "fill_value"),
    [
        ("u2", 7000, 1.5, 0),
        ("u2", 7000, 1.5, 16383),
        ("u2", 29000, 8, 65535),
        ("i2", -200, 2, -32768),
        ("f4", 18, 0.06, 0),
        ("f4", 18, 0.06, -273.15),
        ("f4", 18, 0.06, -3.4e38),
    ],
)
def test_fill_value_of_any_extent_is_excluded_from_the_range(
    full_range_image, dtype, offset, gain, fill_value
):
    raw = (offset + gain * full_range_image.astype(float)).astype(dtype)
    padded = np.pad(raw, ((0, 480), (0, 100)), constant_values=fill_value)
    normalized = ThermalNormalizer()(padded)[: raw.shape[0], : raw.shape[1]]
    assert compute_mean_absolute_error(normalized, full_range_image) < 2


@pytest.mark.parametrize("row_count", [9, 50])
def test_fire_with_a_gradient_is_brightest_and_leaves_most_levels_to_the_scene(
    full_range_image, row_count
):
    scene = 7000 + 1.5 * cv2.resize(full_range_image, (640, 450))
    fire = np.tile(np.linspace(16000, 7400, 640), (row_count, 1))
    normalized = ThermalNormalizer()(np.vstack([scene, fire]).astype(np.uint16))
    assert normalized[:450].std() > 0.55 * full_range_image.std()
    assert normalized[450:, :300].min() > np.percentile(normalized[:450], 99.9)


def test_ignore_mask_excludes_pixels_from_the_range(full_range_image):
    raw = 7000 + full_range_image.astype(np.uint16)
    normalizer = ThermalNormalizer()
    normalizer.ignore_mask = np.array([[False], [True]])
    normalized = normalizer(np.vstack([raw, raw + 900]))
    assert compute_mean_absolute_error(normalized[: len(raw)], full_range_image) < 1.5


def test_non_finite_pixels_do_not_affect_other_pixels(full_range_image):
    raw = full_range_image / np.float32(10)
    raw[:20], raw[20, ::7] = np.nan, np.inf
    assert compute_mean_absolute_error(ThermalNormalizer()(raw)[21:], full_range_image[21:]) < 1.5
    with pytest.raises(FrameError, match="no finite value"):
        ThermalNormalizer()(raw[:20])


@pytest.mark.parametrize(
    ("dtype", "level", "sigma"), [("u2", 7000, 4), ("f4", 21, 0.05), ("u2", 9, 0)]
)
def test_noise_in_uniform_scene_is_not_amplified(dtype, level, sigma):
    raw = np.random.default_rng(0).normal(level, sigma, (120, 160)).astype(dtype)
    assert ThermalNormalizer()(raw).std() < 6


def test_small_warm_object_in_uniform_scene_keeps_contrast():
    raw = np.random.default_rng(0).normal(7000, 3, (512, 640)).astype(np.uint16)
    raw[200:212, 300:310] += 300
    normalized = ThermalNormalizer()(raw)
    assert normalized[200:212, 300:310].mean() > normalized.mean() + 100
    assert normalized[:100].std() < 6


def test_range_smoothing_suppresses_flicker(full_range_image):
    normalizer, mean_intensities = ThermalNormalizer(), []
    for index in range(40):
        raw = 7000 + full_range_image.astype(np.uint16)
        raw[:40, :40] = 7800 if index % 2 else 7000
        mean_intensities.append(normalizer(raw)[100:].mean())
    assert np.abs(np.diff(mean_intensities[20:])).max() < 2


def test_range_resets_after_unit_change(full_range_image):
    normalizer = ThermalNormalizer()
    normalizer(7000 + full_range_image.astype(np.uint16))
    assert (
        compute_mean_absolute_error(
            normalizer(20 + full_range_image / np.float32(20)), full_range_image
        )
        < 1.5
    )


def test_iron_palette_luminance_increases_with_temperature():
    ramp = np.arange(256, dtype=np.uint8)[None]
    gray = ThermalNormalizer()(cv2.applyColorMap(ramp, cv2.COLORMAP_INFERNO)[..., ::-1])[0]
    assert np.diff(gray[::4].astype(int)).min() > 0
    assert np.corrcoef(gray, ramp[0])[0, 1] > 0.98


@pytest.mark.parametrize(
    ("palette", "apply_palette"),
    [
        ("rainbow", lambda gray: cv2.applyColorMap(gray, cv2.COLORMAP_JET)[..., ::-1]),
        ("black_hot", cv2.bitwise_not),
    ],
)
def test_palette_is_inverted_to_white_hot(full_range_image, palette, apply_palette):
    assert (
        compute_mean_absolute_error(
            ThermalNormalizer(palette)(apply_palette(full_range_image)), full_range_image
        )
        < 8
    )


@pytest.mark.parametrize("preset", ["boson", "infiray", "lepton"])
@pytest.mark.parametrize("size", [(640, 512), (256, 192), (160, 120)])
def test_preset_keeps_all_rows_of_a_frame_without_telemetry(full_range_image, preset, size):
    parameters = load_parameters(REPOSITORY_ROOT / "config" / "cameras" / f"{preset}.yaml")
    image = cv2.resize(full_range_image, size)
    assert np.array_equal(ThermalNormalizer.from_parameters(parameters)(image), image)


def test_crop_of_all_rows_raises_frame_error():
    with pytest.raises(FrameError, match="thermal_crop_top"):
        ThermalNormalizer(crop_rows=(0, 192))(np.zeros((120, 160), np.uint8))


def test_real_16_bit_frame_is_scaled_to_full_range(reference_directory):
    normalized = ThermalNormalizer()(read_image(reference_directory / "data" / "thermal16.tiff"))
    assert (normalized.min(), normalized.max()) == (0, 255)
    assert normalized.std() > 25


@pytest.mark.parametrize(
    ("image", "expected_message"),
    [
        (np.zeros((4, 4, 3), np.float32), "float32"),
        (np.zeros((3, 40, 40), np.uint8), "shape"),
        (np.zeros((0, 4, 3), np.uint8), "empty"),
        ("frame.png", "str"),
    ],
)
def test_invalid_rgb_array_raises_frame_error_with_cause(image, expected_message):
    with pytest.raises(FrameError, match=expected_message):
        normalize_rgb(image)
