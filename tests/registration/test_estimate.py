import cv2
import numpy as np
import pytest

from rasod_ros.data.factory import open_source
from rasod_ros.data.synthetic import SyntheticScene
from rasod_ros.imaging.camera_model import CameraModel
from rasod_ros.imaging.homography import make_scaling_matrix, make_translation_matrix
from rasod_ros.offline.registration_sampling import MAX_READ_COUNT, sample_frames
from rasod_ros.parameters import Parameters
from rasod_ros.registration.result import compute_mean_displacement
from tests.helpers import bags
from tests.helpers.cameras import (
    distort_image,
    make_mounting_homography,
    render_random_scene,
    render_thermal_view,
)
from tests.helpers.images import compute_mean_absolute_error
from tests.helpers.messages import make_image_message

RGB_SIZE, THERMAL_SIZE = (320, 240), (160, 128)
DEFAULT_HOMOGRAPHY = make_mounting_homography(
    THERMAL_SIZE, RGB_SIZE, view_ratio=0.85, roll_degrees=2, shift=(9, -6)
)


def make_image_pairs(homography=DEFAULT_HOMOGRAPHY, thermal_size=THERMAL_SIZE, seeds=range(3)):
    return [
        (rgb, render_thermal_view(thermal, homography, thermal_size, cv2.BORDER_CONSTANT))
        for rgb, thermal in map(render_random_scene, seeds)
    ]


def make_unrelated_pairs():
    return [(render_random_scene(seed)[0], render_random_scene(seed + 50)[1]) for seed in range(3)]


def make_checkerboard():
    return (np.indices(RGB_SIZE[::-1]) // 20).sum(0).astype(np.uint8) % 2 * 100


def add_gaussian_noise(image, sigma=3):
    noise = np.random.default_rng(int(image.sum())).normal(0, sigma, image.shape)
    return np.clip(image + noise, 0, 255).astype(np.uint8)


def draw_timestamps(image):
    for row in (30, 120, 220):
        cv2.putText(image, "CAM 1 12:00:00", (10, row), 0, 1, (255, 255, 255), 2)
    return image


def compute_error_px(alignment, expected=DEFAULT_HOMOGRAPHY):
    return compute_mean_displacement(
        expected, np.array(alignment.homography), alignment.thermal_size, alignment.rgb_size
    )


@pytest.mark.parametrize(
    ("thermal_size", "homography"),
    [
        (
            THERMAL_SIZE,
            make_mounting_homography(
                THERMAL_SIZE, RGB_SIZE, view_ratio=0.5, roll_degrees=-5, shift=(40, 25)
            ),
        ),
        (
            (400, 300),
            make_mounting_homography(
                (400, 300), RGB_SIZE, view_ratio=2, roll_degrees=5, shift=(-30, 20)
            ),
        ),
        ((160, 90), make_scaling_matrix((160, 90), RGB_SIZE)),
        (THERMAL_SIZE, DEFAULT_HOMOGRAPHY @ [[1, 0, 0], [0, 1, 0], [2e-4, -2e-4, 1]]),
    ],
    ids=["narrow", "wide", "stretched", "keystone"],
)
def test_known_homography_is_recovered(run_align, write_recording, thermal_size, homography):
    alignment = run_align(write_recording(make_image_pairs(homography, thermal_size)))
    assert (alignment.rgb_size, alignment.thermal_size) == (RGB_SIZE, thermal_size)
    assert compute_error_px(alignment, homography) < 1


def test_static_camera_is_registered(run_align, write_recording):
    scene = SyntheticScene(RGB_SIZE, inject_failures=False)
    image_pairs = [
        (frame.rgb, render_thermal_view(frame.thermal, DEFAULT_HOMOGRAPHY, THERMAL_SIZE))
        for frame in (scene[20], scene[70], scene[130])
    ]
    assert compute_error_px(run_align(write_recording(image_pairs))) < 1.5


def test_dark_and_black_frames_are_tolerated(run_align, write_recording):
    image_pairs = [(add_gaussian_noise(rgb // 10), thermal) for rgb, thermal in make_image_pairs()]
    image_pairs += [(add_gaussian_noise(rgb * 0), thermal) for rgb, thermal in make_image_pairs()]
    assert compute_error_px(run_align(write_recording(image_pairs))) < 1.5


def test_crop_and_palette_parameters_are_applied(run_align, write_recording, tmp_path):
    parameters_path = tmp_path / "camera.yaml"
    parameters_path.write_text(
        "/**:\n  ros__parameters: {thermal_palette: rainbow, thermal_crop_top: 20}"
    )
    image_pairs = [
        (rgb, cv2.applyColorMap(np.pad(thermal, ((20, 0), (0, 0))), cv2.COLORMAP_JET)[..., ::-1])
        for rgb, thermal in make_image_pairs()
    ]
    alignment = run_align(write_recording(image_pairs), "--params-file", parameters_path)
    assert alignment.thermal_size == THERMAL_SIZE
    assert compute_error_px(alignment) < 1


def test_raw_thermal_bag_is_undistorted_before_registration(run_align, tmp_path):
    camera_info = bags.make_camera_info((-0.45, 0.15, 0.0, 0.0, 0.0), THERMAL_SIZE)
    camera_model = CameraModel.from_camera_info(camera_info)
    messages = [("/boson/camera_info", bags.EPOCH_SECONDS, camera_info)]
    for index, (rgb, thermal) in enumerate(make_image_pairs(seeds=range(5))):
        raw_counts = distort_image(camera_model, thermal).astype(np.uint16) * 2 + 7000
        seconds = bags.EPOCH_SECONDS + index / 30
        for topic, image in ((bags.RGB_TOPIC, rgb), (bags.THERMAL_TOPIC, raw_counts)):
            messages.append((topic, seconds, make_image_message(image, stamp_seconds=seconds)))
    alignment = run_align(bags.write_bag(tmp_path / "bag", messages), "--undistort")
    assert alignment.undistorted
    assert compute_error_px(alignment) < 1


def test_undistortion_requires_camera_info(get_align_error, write_recording):
    assert "camera_info" in get_align_error(write_recording(make_image_pairs()), "--undistort")


@pytest.mark.parametrize(
    ("make_pairs", "expected_message"),
    [
        (make_unrelated_pairs, "chance"),
        (lambda: [tuple(map(draw_timestamps, pair)) for pair in make_unrelated_pairs()], "chance"),
        (
            lambda: [(rgb, thermal * 0 + 80) for rgb, thermal in make_image_pairs()],
            "thermal frames",
        ),
        (
            lambda: [
                (add_gaussian_noise(rgb * 0 + 20, 8), thermal)
                for rgb, thermal in make_image_pairs()
            ],
            "rgb frames",
        ),
        (lambda: [(make_checkerboard(), make_checkerboard()[20:-20, 20:-20])], "two different"),
        (
            lambda: [
                *make_image_pairs(seeds=range(4)),
                *make_image_pairs(
                    make_translation_matrix(40, 0) @ DEFAULT_HOMOGRAPHY, seeds=(5, 6)
                ),
            ],
            "two different",
        ),
        (lambda: [(rgb, thermal[:4]) for rgb, thermal in make_image_pairs()], "too small"),
    ],
    ids=["unrelated", "shared caption", "blank", "noise", "periodic", "moved", "too small"],
)
def test_unreliable_input_is_rejected_with_cause(
    get_align_error, write_recording, make_pairs, expected_message
):
    assert expected_message in get_align_error(write_recording(make_pairs()))


def test_single_camera_source_is_rejected(get_align_error, dataset_directory):
    assert "no thermal camera" in get_align_error("--rgb", dataset_directory / "RGB")


def test_preview_edges_match_rgb_only_after_registration(run_align, write_recording, tmp_path):
    run_align(write_recording(make_image_pairs(seeds=[0])))
    unaligned_panel, aligned_panel = np.hsplit(cv2.imread(str(tmp_path / "rig.png")), 2)
    assert compute_mean_absolute_error(unaligned_panel, aligned_panel) > 1
    aligned_thermal = cv2.resize(render_random_scene(0)[1], (640, 480))
    gradient = cv2.morphologyEx(aligned_thermal, cv2.MORPH_GRADIENT, np.ones((3, 3)))
    gradient_before, gradient_after = (
        gradient[(panel == (0, 110, 255)).all(2)].mean()
        for panel in (unaligned_panel, aligned_panel)
    )
    assert gradient_after > 2 * gradient_before


@pytest.mark.parametrize("name", ["rig.yaml", "rig.png"])
def test_existing_output_requires_overwrite_flag(run_cli, dataset_directory, tmp_path, name):
    (tmp_path / name).write_text("original")
    result = run_cli("align", dataset_directory, "--out", tmp_path / "rig.yaml")
    assert "--overwrite" in result.stderr
    assert (tmp_path / name).read_text() == "original"


def test_input_image_is_never_overwritten(get_align_error, dataset_directory):
    image_path = next((dataset_directory / "RGB").iterdir())
    assert "an input" in get_align_error(dataset_directory, "--picture", image_path, "--overwrite")


def test_sampling_bounds_frames_read_from_long_source():
    class InfiniteScene(SyntheticScene):
        read_count = 0

        def __len__(self):
            return 10**9

        def __iter__(self):
            while True:
                self.read_count += 1
                yield frame

    frame, source = SyntheticScene((64, 48))[0], InfiniteScene()
    assert len(sample_frames(source, Parameters(), allow_blank=True).rgb) <= 48
    assert source.read_count == MAX_READ_COUNT


def test_real_street_frames_align_within_four_pixels(
    reference_directory, run_align, write_recording
):
    homography = make_mounting_homography(
        (320, 256), (640, 480), view_ratio=0.8, roll_degrees=3, shift=(20, -10)
    )
    image_pairs = [
        (frame.rgb, render_thermal_view(frame.thermal, homography, (320, 256)))
        for frame in open_source(reference_directory / "data/street/train").iter_frames(30)
    ]
    assert compute_error_px(run_align(write_recording(image_pairs)), homography) < 4
