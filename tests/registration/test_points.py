import numpy as np
import pytest

from rasod_ros.imaging.homography import transform_points
from rasod_ros.registration.result import compute_mean_displacement
from tests.helpers import bags
from tests.helpers.cameras import make_mounting_homography

FRAME_SIZE = (320, 240)
EXPECTED_HOMOGRAPHY = make_mounting_homography(
    FRAME_SIZE, FRAME_SIZE, view_ratio=0.8, roll_degrees=3, shift=(10, -5)
)
THERMAL_POINTS = np.array(
    [[20, 25], [300, 30], [290, 220], [30, 210], [160, 40], [150, 130], [70, 120.5]]
)
TABLE = np.c_[THERMAL_POINTS, transform_points(EXPECTED_HOMOGRAPHY, THERMAL_POINTS)].round(2)
HEADER = "thermal_x,thermal_y,rgb_x,rgb_y\n"


def format_rows(table=TABLE):
    return "".join(",".join(f"{value:g}" for value in row) + "\n" for row in table)


VALID_CSV = HEADER + format_rows()


@pytest.fixture
def write_points(tmp_path):
    """A function that writes a point file and returns the arguments that select it."""

    def write_point_file(content):
        path = tmp_path / "points.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return "--points", path

    return write_point_file


def compute_error_px(alignment, expected=EXPECTED_HOMOGRAPHY):
    return compute_mean_displacement(
        expected, np.array(alignment.homography), FRAME_SIZE, FRAME_SIZE
    )


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(VALID_CSV, id="clean"),
        pytest.param(HEADER + format_rows(TABLE[:4]), id="four"),
        pytest.param("\ufeff" + VALID_CSV.replace("\n", "\r\n"), id="windows"),
        pytest.param(VALID_CSV.replace(",", ";").replace(".", ","), id="decimal commas"),
        pytest.param(VALID_CSV.replace(",", "\t"), id="tabs"),
        pytest.param("# " + VALID_CSV.replace(",", "   "), id="numpy"),
        pytest.param("Café rig\n\n".encode("cp1252") + VALID_CSV.encode() + b",,,\n", id="title"),
        pytest.param(VALID_CSV.replace(",", ", ").replace("\n", "  # a corner\n"), id="comments"),
        pytest.param(VALID_CSV + "# 1,2,3,4\n#5,6,7,8\n", id="disabled rows"),
        pytest.param(
            "n,X visible (px),Y visible (px),IR x,IR y\n"
            + format_rows(np.c_[range(7), TABLE[:, [2, 3, 0, 1]]]),
            id="other columns",
        ),
    ],
)
def test_csv_dialects_produce_same_alignment(run_align, write_points, content):
    assert compute_error_px(run_align(*write_points(content))) < 0.05


def make_csv_with_outlier():
    table = TABLE.copy()
    table[4, 2] += 60
    return HEADER + format_rows(table)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (format_rows(), HEADER.strip()),
        ("", HEADER.strip()),
        (VALID_CSV.encode("utf-16"), "UTF-8"),
        (HEADER + format_rows(TABLE[[0, 1, 2, 2]]), "3 different pairs"),
        (VALID_CSV + "1,2,3,\n", "line 9"),
        (VALID_CSV + "1,2,nan,4\n", "line 9"),
        (VALID_CSV + "1,2,(0.5),4\n", "line 9"),
        (VALID_CSV + "\n#N/A,#N/A,#N/A,#N/A\n", "line 10: thermal_x = '#N/A'"),
        (VALID_CSV + "\n#N/A,2,3,4\n", "line 10: thermal_x = '#N/A'"),
        (VALID_CSV + '"1,2,3,4\n5,6,7,8\n', "save it as CSV"),
        (VALID_CSV.replace(".", ","), "write decimals"),
        (VALID_CSV + '1,2,"1,234",4\n', "ambiguous"),
        (make_csv_with_outlier(), "check line 6"),
        (
            HEADER + format_rows([[x, x, 2 * x, 2 * x] for x in range(10, 200, 30)]),
            "along one line",
        ),
        (HEADER + format_rows(np.c_[THERMAL_POINTS[:4], TABLE[[1, 0, 2, 3], 2:]]), "mismatched"),
    ],
    ids=range(15),
)
def test_invalid_points_are_rejected_with_cause(
    get_align_error, write_points, content, expected_message
):
    assert expected_message in get_align_error(*write_points(content))


def test_source_provides_frame_sizes_and_preview(
    run_align, write_points, dataset_directory, tmp_path
):
    alignment = run_align(dataset_directory, *write_points(VALID_CSV))
    assert (alignment.rgb_size, alignment.thermal_size) == (FRAME_SIZE, FRAME_SIZE)
    assert (tmp_path / "rig.png").exists()


def test_points_outside_frame_or_clustered_are_rejected(
    get_align_error, write_points, dataset_directory
):
    assert "outside the 320x240" in get_align_error(
        dataset_directory, *write_points(HEADER + format_rows(2 * TABLE))
    )
    assert "too close" in get_align_error(
        dataset_directory, *write_points(HEADER + format_rows(TABLE / 8))
    )


def test_points_refer_to_uncropped_distorted_frames(run_align, write_points, tmp_path):
    camera_info = bags.make_camera_info((-0.2, 0.0, 0.0, 0.0, 0.0))
    bag_path = bags.write_bag(
        tmp_path / "bag",
        [("/boson/camera_info", bags.EPOCH_SECONDS, camera_info), *bags.make_scene_messages(4)],
    )
    parameters_path = tmp_path / "camera.yaml"
    parameters_path.write_text("/**:\n  ros__parameters: {thermal_crop_top: 4, undistort: true}")
    undistorted, center = THERMAL_POINTS / 2, np.divide(bags.IMAGE_SIZE, 2)
    squared_radii = (((undistorted - center) / bags.IMAGE_SIZE[0]) ** 2).sum(1, keepdims=True)
    distorted = center + (undistorted - center) * (1 - 0.2 * squared_radii)
    alignment = run_align(
        bag_path,
        *write_points(HEADER + format_rows(np.c_[distorted, undistorted])),
        "--params-file",
        parameters_path,
    )
    assert transform_points(np.array(alignment.homography), undistorted - (0, 4)) == pytest.approx(
        undistorted, abs=0.1
    )
