"""Measure the model card's results for faults that `rasod eval` lacks, and for empty scenes."""

import argparse
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
import skimage.data
from numpy.random import Generator
from sklearn.metrics import roc_auc_score

from rasod_ros import Detector
from rasod_ros.data.degradations import add_noise
from rasod_ros.data.factory import open_source
from rasod_ros.imaging.types import CAMERAS, Array, Camera, Image

ImagePair = tuple[Image | None, Image | None]
FaultFunction = Callable[[Image, Generator], Image]

_ALARM_THRESHOLD = 0.5


def add_glare(image: Image, rng: Generator) -> Image:
    """Add a saturating Gaussian halo at a random position of the RGB `image`."""
    height, width = image.shape[:2]
    rows, columns = np.ogrid[:height, :width]
    y, x = rng.uniform(0.2, 0.8, 2) * (height, width)
    halo = np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / (rng.uniform(0.2, 0.4) * width) ** 2)
    return add_noise(image + 400 * halo[..., None], 0, rng)


def apply_overexposure(image: Image, rng: Generator) -> Image:
    """Apply a gain of 3 to 5 and an offset to `image`, with clipping."""
    return add_noise(image * rng.uniform(3, 5) + 40, 0, rng)


def add_dead_columns(image: Image, rng: Generator) -> Image:
    """Set 3% to 10% of the columns of `image` to black or white."""
    degraded = image.copy()
    degraded[:, rng.random(image.shape[1]) < rng.uniform(0.03, 0.1)] = rng.choice([0, 255])
    return degraded


def apply_defocus(image: Image, rng: Generator) -> Image:
    """Blur `image` with a sigma of 8 to 14 pixels per 640 pixels of width."""
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(8, 14) * image.shape[1] / 640)


def apply_compression(image: Image, rng: Generator) -> Image:
    """Simulate a low-bandwidth stream of `image`: half resolution, at JPEG quality 2 to 5."""
    downscaled = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    jpeg = cv2.imencode(".jpg", downscaled, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(2, 6))])[1]
    return cv2.resize(np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_UNCHANGED)), image.shape[1::-1])


def add_interference(image: Image, rng: Generator) -> Image:
    """Add a diagonal sinusoid to `image`, like motor interference on an analog video line."""
    rows, columns = np.indices(image.shape[:2]) / image.shape[1]
    sinusoid = np.sin(rows * rng.uniform(100, 300) + columns * rng.uniform(-100, 100))
    return add_noise((image.T + sinusoid.T * rng.uniform(30, 60)).T, 0, rng)


def add_salt_and_pepper(image: Image, rng: Generator) -> Image:
    """Set 3% to 10% of the pixels of `image` to black or white."""
    degraded, samples = image.copy(), rng.random(image.shape[:2]) / rng.uniform(0.03, 0.1)
    degraded[samples < 1] = 0
    degraded[samples < 0.5] = 255
    return degraded


FAULTS: list[tuple[Camera, str, FaultFunction]] = [
    ("rgb", "glare", add_glare),
    ("rgb", "overexposure", apply_overexposure),
    *((camera, "dead_columns", add_dead_columns) for camera in CAMERAS),
    ("thermal", "defocus", apply_defocus),
    *((camera, "compression", apply_compression) for camera in CAMERAS),
    *((camera, "interference", add_interference) for camera in CAMERAS),
    *((camera, "speckle", add_salt_and_pepper) for camera in CAMERAS),
]


def iter_empty_scenes(rng: Generator) -> Iterator[tuple[str, Image]]:
    """Yield the name and the grayscale image of each scene that contains no object."""
    yield "black", np.zeros((480, 640), np.uint8)
    yield "white", np.full((480, 640), 255, np.uint8)
    yield "blank wall", add_noise(np.tile(np.linspace(150, 190, 640), (480, 1)), 2, rng)
    for name in ("gravel", "brick", "grass"):
        yield name, getattr(skimage.data, name)()


def compute_reliabilities(detector: Detector, image_pairs: Iterable[ImagePair]) -> Array:
    """Return an N×2 array of the RGB and thermal reliability of each of `image_pairs`."""
    reliabilities = (detector(*image_pair).reliability for image_pair in image_pairs)
    return np.array([(reliability.rgb, reliability.thermal) for reliability in reliabilities])


def compute_video_reliabilities(detector: Detector, rgb_path: Path, thermal_path: Path) -> Array:
    """Return `compute_reliabilities` for the frames of two synchronized videos."""
    source = open_source(rgb_path=rgb_path, thermal_path=thermal_path)
    return compute_reliabilities(detector, ((frame.rgb, frame.thermal) for frame in source))


def print_fault_detection(
    fault_name: str, camera: Camera, healthy_scores: Array, faulty_scores: Array
) -> None:
    """Print how well `camera` separates `healthy_scores` from `faulty_scores`, both N×2."""
    camera_index = CAMERAS.index(camera)
    labels = [1] * len(healthy_scores) + [0] * len(faulty_scores)
    auroc = roc_auc_score(
        labels, np.r_[healthy_scores[:, camera_index], faulty_scores[:, camera_index]]
    )
    alarm_fraction = np.mean(faulty_scores[:, camera_index] < _ALARM_THRESHOLD)
    other_camera_delta = (
        faulty_scores[:, 1 - camera_index].mean() - healthy_scores[:, 1 - camera_index].mean()
    )
    print(
        f"{camera} {fault_name}: {len(faulty_scores)} faulty and {len(healthy_scores)} healthy "
        f"frames, AUROC {auroc:.3f}, "
        f"alarms {alarm_fraction:.0%}, the other camera {other_camera_delta:+.3f}"
    )


def print_false_positive_areas(detector: Detector, rng: Generator) -> None:
    """Print the largest salient fraction of each empty scene, over four camera combinations."""
    for name, image in iter_empty_scenes(rng):
        uniform_image = add_noise(np.full(image.shape, 110), 2, rng)
        image_pairs = ((image, image), (image, uniform_image), (image, None), (None, image))
        fractions = [np.mean(detector(*image_pair).saliency > 0.5) for image_pair in image_pairs]
        print(f"{name}: a false object covers at most {max(fractions):.2%}")


def main() -> None:
    """Print the results for the data on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "mfnet_directory", type=Path, help="MFNet frames, whose stems end in D or N"
    )
    parser.add_argument(
        "--smoke", type=Path, nargs=2, metavar=("RGB", "T"), help="a video pair with smoke"
    )
    parser.add_argument(
        "--clear", type=Path, nargs=2, action="append", default=[], help="a smoke-free video pair"
    )
    parser.add_argument("--model")
    args = parser.parse_args()
    detector, rng = Detector(args.model), np.random.default_rng(0)

    frames = list(open_source(args.mfnet_directory))
    day_pairs, night_pairs = (
        [(frame.rgb, frame.thermal) for frame in frames if frame.stem.endswith(suffix)]
        for suffix in "DN"
    )
    healthy_scores = compute_reliabilities(detector, day_pairs)
    print_fault_detection(
        "night", "rgb", healthy_scores, compute_reliabilities(detector, night_pairs)
    )
    for camera, fault_name, apply_fault in FAULTS:
        degraded_pairs = (
            (apply_fault(rgb, rng), thermal)
            if camera == "rgb"
            else (rgb, apply_fault(thermal, rng))
            for rgb, thermal in day_pairs
            if rgb is not None and thermal is not None
        )
        faulty_scores = compute_reliabilities(detector, degraded_pairs)
        print_fault_detection(fault_name, camera, healthy_scores, faulty_scores)

    clear_videos = [compute_video_reliabilities(detector, *paths) for paths in args.clear]
    for name, reliabilities in (
        ("day", healthy_scores),
        *zip(args.clear, clear_videos, strict=True),
    ):
        alarm_fraction = np.mean(reliabilities.min(1) < _ALARM_THRESHOLD)
        print(f"{name}: {len(reliabilities)} healthy frames, alarms {alarm_fraction:.1%}")
    if args.smoke and clear_videos:
        faulty_scores = compute_video_reliabilities(detector, *args.smoke)
        print_fault_detection("smoke", "rgb", np.concatenate(clear_videos), faulty_scores)

    print_false_positive_areas(detector, rng)


if __name__ == "__main__":
    main()
