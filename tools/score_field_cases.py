"""Measure the model card's results on real recordings that `rasod eval` does not cover."""

import argparse
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from rasod_ros import Detector
from rasod_ros.data.factory import open_source
from rasod_ros.imaging.types import Image
from rasod_ros.training.augmentation.faults import apply_fault
from tools.yolo_boxes import read_boxes

LabeledFrame = tuple[Image, Image, Image]

# A pixel of a static camera is a person if it exceeds its temporal median by this many levels.
_WARM_THRESHOLD = 40
_NEIGHBORHOOD_PIXELS = 31
_VIDEO_STRIDE = 5
_MIN_BOX_FRACTION = 0.005
_MIN_MASK_FRACTION = 0.01


def read_labeled_frames(path: Path) -> list[LabeledFrame]:
    """Return the RGB, thermal and mask of each frame of `path` whose mask exceeds 1%."""
    return [
        (frame.rgb, frame.thermal, frame.mask)
        for frame in open_source(path)
        if frame.rgb is not None and frame.thermal is not None and frame.mask is not None
        if frame.mask.mean() > _MIN_MASK_FRACTION
    ]


def compute_iou(first: Image, second: Image) -> float:
    """Return the intersection over union of two boolean masks; 1 if both are empty."""
    return float(((first & second).sum() + 1) / ((first | second).sum() + 1))


def print_geometry_scores(detector: Detector, frames: list[LabeledFrame]) -> None:
    """Print the mean IoU with both cameras rotated, cropped or reduced in scale."""
    transforms: dict[str, Callable[[Image], Image]] = {
        "upright": lambda image: image,
        "rotated 90": lambda image: np.rot90(image),
        "rotated 180": lambda image: np.rot90(image, 2),
        "rotated 270": lambda image: np.rot90(image, 3),
        "16:9": lambda image: image[len(image) // 8 : -len(image) // 8],
        "8:3": lambda image: image[len(image) // 4 : -len(image) // 4],
        "portrait": lambda image: image[:, image.shape[1] // 4 : -image.shape[1] // 4],
    }
    for name, transform in transforms.items():
        scores = [
            compute_iou(
                detector(transform(rgb), transform(thermal)).saliency > 0.5, transform(mask)
            )
            for rgb, thermal, mask in frames
        ]
        print(f"{name}: IoU {np.mean(scores):.3f}")


def iter_faulty_pairs(frames: list[LabeledFrame], index: int) -> Iterator[tuple[str, Image, Image]]:
    """Yield the name, RGB and thermal of frame `index` with each fault of one camera."""
    rgb, thermal, _ = frames[index]
    height, width = thermal.shape[:2]
    yield (
        "thermal: 1.5x narrower",
        rgb,
        thermal[height // 6 : -height // 6, width // 6 : -width // 6],
    )
    yield "thermal: shifted 6%", rgb, np.roll(thermal, round(0.06 * width), 1)
    yield "thermal: another scene", rgb, frames[(index + len(frames) // 2) % len(frames)][1]
    square_rgb = cv2.resize(rgb, (width, width))
    for fault_name in ("dense-smoke", "plume", "fog", "low-light"):
        degraded = apply_fault(fault_name, square_rgb, np.random.default_rng(index))
        yield f"rgb: {fault_name}", cv2.resize(degraded.image, (width, height)), thermal


def print_fusion_scores(detector: Detector, frames: list[LabeledFrame]) -> None:
    """Print the mean IoU with one faulty camera, beside that of each camera alone."""
    scores: dict[str, list[float]] = {}
    for index, (rgb, thermal, mask) in enumerate(frames):
        baselines = (("rgb alone", rgb, None), ("thermal alone", None, thermal))
        for name, *images in (*baselines, *iter_faulty_pairs(frames, index)):
            saliency = detector(*images, size=mask.shape[::-1]).saliency  # type: ignore[arg-type]
            scores.setdefault(name, []).append(compute_iou(saliency > 0.5, mask))
    for name, values in scores.items():
        print(f"{name}: IoU {np.mean(values):.3f}")


def print_box_scores(detector: Detector, path: Path) -> None:
    """Print how often the top object's center is in a person's box, and the alarm rate."""
    hits, alarms = [], []
    for frame in open_source(path):
        result = detector(frame.rgb, frame.thermal)
        alarms.append(min(result.reliability.rgb, result.reliability.thermal) < 0.5)
        boxes = read_boxes(path / "boxes" / f"{frame.stem}.txt")
        if (np.prod(boxes[:, 2:] - boxes[:, :2], 1) > _MIN_BOX_FRACTION).any():
            center = np.divide(result.objects[0].centre, result.size) if result.objects else -1
            hits.append(((boxes[:, :2] <= center) & (center <= boxes[:, 2:])).all(1).any())
    print(f"top object on a person: {sum(hits)} of {len(hits)}")
    print(f"false alarms: {sum(alarms)} of {len(alarms)}")


def print_video_scores(detector: Detector, rgb_path: Path, thermal_path: Path) -> None:
    """Print the recall and precision on the warm pixels of a static camera, and the flicker."""
    frames = [
        (frame.rgb, frame.thermal)
        for frame in open_source(rgb_path=rgb_path, thermal_path=thermal_path)
    ]
    thermals = np.stack(
        [
            np.atleast_3d(np.asarray(thermal_image))[..., 0]
            for _, thermal_image in frames[::_VIDEO_STRIDE]
        ]
    )
    warm_masks = thermals > np.median(thermals, 0) + _WARM_THRESHOLD
    kernel = np.ones((_NEIGHBORHOOD_PIXELS,) * 2, np.uint8)
    neighborhoods = np.stack([cv2.dilate(mask.view(np.uint8), kernel) > 0 for mask in warm_masks])
    for name, has_rgb in (("both cameras", True), ("thermal alone", False)):
        masks = np.stack(
            [
                detector(rgb if has_rgb else None, thermal).saliency > 0.5
                for rgb, thermal in frames[::_VIDEO_STRIDE]
            ]
        )
        recall, precision = masks[warm_masks].mean(), neighborhoods[masks].mean()
        print(f"{name}: warm pixels found {recall:.3f}, marked area near them {precision:.3f}")
    consecutive_masks = [detector(*pair).saliency > 0.5 for pair in frames[:60]]
    stability = np.mean([compute_iou(*pair) for pair in pairwise(consecutive_masks)])
    print(f"IoU between consecutive frames: {stability:.3f}")


def main() -> None:
    """Print the results for the data on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--masks", type=Path, nargs="+", default=[], help="datasets with GT/")
    parser.add_argument("--boxes", type=Path, help="a dataset with YOLO person boxes in boxes/")
    parser.add_argument("--video", type=Path, nargs=2, metavar=("RGB", "T"), help="static camera")
    parser.add_argument("--model")
    parser.add_argument("--backend", default="auto")
    args = parser.parse_args()
    detector = Detector(args.model, args.backend)
    print(detector.selection)
    if args.boxes:
        print_box_scores(detector, args.boxes)
    if args.video:
        print_video_scores(detector, *args.video)
    for path in args.masks:
        frames = read_labeled_frames(path)
        print(f"{path}: {len(frames)} frames")
        print_geometry_scores(detector, frames)
        print_fusion_scores(detector, frames)


if __name__ == "__main__":
    main()
