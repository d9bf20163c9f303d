"""Measure the running alignment check on real recordings, for the figures in docs/cameras.md."""

import argparse
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

from rasod_ros.data.degradations import DEGRADATIONS
from rasod_ros.data.factory import open_source
from rasod_ros.data.file_source import FileSource
from rasod_ros.data.source import SourceFrame
from rasod_ros.imaging.normalization import ThermalNormalizer
from rasod_ros.imaging.types import Image, get_image_size
from rasod_ros.offline.detector_pool import DetectorPool
from rasod_ros.offline.source_alignment import CheckedFrame, SourceAlignment
from rasod_ros.parameters import Parameters

_STREAM_RATE_HZ, _SETTLING_SECONDS = 10, 10
_MIN_MASK_FRACTION = 0.01


def make_warp(
    scale: float, roll_degrees: float = 0, shift: tuple[float, float] = (0, 0)
) -> Callable[[Image], Image]:
    """Return a similarity transform about the center; `shift` is in fractions of the width."""

    def warp_image(image: Image) -> Image:
        width, height = get_image_size(image)
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), roll_degrees, scale)
        matrix = matrix + np.c_[np.zeros((2, 2)), np.multiply(shift, width)]
        return cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)

    return warp_image


_WARPS = {
    "1.5x narrower": make_warp(1.5),
    "1.15x narrower, rolled, shifted": make_warp(1.15, 3, (0.03, -0.02)),
    "1.3x wider, rolled": make_warp(1 / 1.3, -5),
    "shifted by 5%": make_warp(1, shift=(0.05, 0)),
    "mirrored": lambda image: np.fliplr(image).copy(),
}


class MemorySource(FileSource):
    """A source of `frames`: a stream at `rate_hz`, or independent images if that is 0."""

    def __init__(self, frames: Sequence[SourceFrame], rate_hz: float) -> None:
        super().__init__("memory", rate_hz=rate_hz or 1, is_continuous=rate_hz > 0)
        self._frames = frames

    def __len__(self) -> int:
        return len(self._frames)

    def __iter__(self) -> Iterator[SourceFrame]:
        return (replace(frame, time_seconds=None) for frame in self._frames)


def check_frames(frames: Sequence[SourceFrame], rate_hz: float) -> list[CheckedFrame]:
    """Run the check on `frames` with the default parameters."""
    source, parameters = MemorySource(frames, rate_hz), Parameters()
    pending_frames = source.iter_frame_pairs(source.create_rig(parameters))
    return list(SourceAlignment(source, parameters).check_frames(pending_frames))


def format_states(frames: Sequence[CheckedFrame]) -> str:
    """Return the number of `frames` in each state."""
    counts = Counter(frame.alignment_report.assessment.state.value for frame in frames)
    return ", ".join(f"{count} {state}" for state, count in counts.items())


def warp_thermal(
    frames: Sequence[SourceFrame], warp: Callable[[Image], Image]
) -> list[SourceFrame]:
    """Return `frames` with `warp` applied to the thermal images."""
    return [
        replace(frame, thermal=warp(ThermalNormalizer()(frame.thermal)))
        for frame in frames
        if frame.thermal is not None
    ]


def print_false_alarms(name: str, frames: Sequence[SourceFrame], rate_hz: float) -> None:
    """Print the states of aligned `frames`, unchanged and under each degradation."""
    print(f"{name}: {format_states(check_frames(frames, rate_hz))}")
    rng = np.random.default_rng(0)
    frames = warp_thermal(frames, lambda image: image)
    # The check samples fewer frames than this.
    stride = max(round(rate_hz / _STREAM_RATE_HZ), 1)
    for fault_name, fault in DEGRADATIONS.items():
        degraded = [
            replace(frame, **{fault.camera: fault.apply(getattr(frame, fault.camera), rng, 1.0)})  # type: ignore[arg-type]
            for frame in frames[::stride]
        ]
        print(f"  {fault_name}: {format_states(check_frames(degraded, rate_hz / stride))}")


def print_warp_scores(name: str, frames: Sequence[SourceFrame], pool: DetectorPool) -> None:
    """Print the mean IoU of warped `frames`, played as a stream, after the settling time."""
    settling_count = _STREAM_RATE_HZ * _SETTLING_SECONDS

    def score_frames(stream: Sequence[SourceFrame]) -> str:
        repeated_frames = list(islice(cycle(stream), settling_count + len(stream)))
        checked_frames = check_frames(repeated_frames, _STREAM_RATE_HZ)
        scores = []
        for frame, camera_models, (assessment, _) in checked_frames[settling_count:]:
            if frame.mask is not None and frame.mask.mean() > _MIN_MASK_FRACTION:
                result, _ = pool.run_inference(frame.pair, camera_models, assessment)
                predicted = result.saliency > 0.5
                scores.append((predicted & frame.mask).sum() / (predicted | frame.mask).sum())
        return f"IoU {np.mean(scores):.3f} ({format_states(checked_frames)})"

    print(f"{name}: aligned {score_frames(frames)}")
    for warp_name, warp in _WARPS.items():
        warped = warp_thermal(frames, warp)
        print(f"  {warp_name}: {score_frames(warped)}")


def print_cpu_load(frames: Sequence[SourceFrame], rate_hz: float) -> None:
    """Print the check's CPU time per second of the looped video `frames`, once it has settled."""
    source, parameters = MemorySource(frames, rate_hz), Parameters()
    pairs = [frame.pair for frame in source.iter_frame_pairs(source.create_rig(parameters))]
    monitor, camera_models = SourceAlignment(source, parameters).monitor, frames[0].camera_models
    start_seconds = 0.0
    for index, pair in enumerate(islice(cycle(pairs), round(60 * rate_hz))):
        if index == round(20 * rate_hz):
            start_seconds = time.process_time()
        monitor.add_pair(replace(pair, time_seconds=index / rate_hz), camera_models)
    print(f"  settled load: {(time.process_time() - start_seconds) / 40:.1%} of a core")


def main() -> None:
    """Print the measurements for the sources on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labeled", type=Path, nargs="*", default=[], help="sets with masks")
    parser.add_argument("--aligned", type=Path, nargs="*", default=[], help="aligned image sets")
    parser.add_argument("--videos", type=Path, help="a directory with aligned RGB/ and T/ videos")
    args = parser.parse_args()
    for path in args.labeled:
        print_warp_scores(str(path), list(open_source(path)), DetectorPool(Parameters()))
    for path in args.aligned:
        print_false_alarms(str(path), list(open_source(path)), 0)
    for rgb_path in sorted((args.videos / "RGB").iterdir()) if args.videos else ():
        source = open_source(
            None, rgb_path=rgb_path, thermal_path=args.videos / "T" / rgb_path.name
        )
        frames = list(source)
        print_false_alarms(rgb_path.stem, frames, source.rate_hz)
        print_cpu_load(frames, source.rate_hz)
        for warp_name, warp in _WARPS.items():
            checked_frames = check_frames(warp_thermal(frames, warp), source.rate_hz)
            print(f"  {warp_name}: {format_states(checked_frames)}")


if __name__ == "__main__":
    main()
