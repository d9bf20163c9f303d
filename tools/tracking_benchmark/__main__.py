"""Print the tracker's scores on generated sequences, and on each pair of videos in a directory."""

import time
from argparse import ArgumentParser
from pathlib import Path

import cv2
import numpy as np

from rasod_ros import Detector, Tracker
from rasod_ros.data.factory import open_source
from rasod_ros.runtime.objects import TargetTracker

from .scores import IdentityScores, count_changes, count_jumps, score_identities
from .sequences import SCENARIOS, generate_sequence

# The default of the releases without tracks.
_BASELINE_MIN_OBJECT_AREA = 0.001


def print_sequence_scores(detector: Detector, seeds: range) -> None:
    """Print IDF1 and the ID switches of each scenario, over one sequence for each of `seeds`."""
    for name, scenario in SCENARIOS.items():
        scores = [
            score_identities(generate_sequence(scenario, seed, detector.info)) for seed in seeds
        ]
        total = IdentityScores(*np.sum(scores, axis=0).tolist())
        print(f"{name}: IDF1 {total.idf1:.3f}, {total.switch_count} ID switches")


def print_video_scores(detector: Detector, rgb_path: Path, thermal_path: Path) -> None:
    """Compare per-frame objects and `TargetTracker` with `Tracker` on one pair of videos."""
    source = open_source(rgb_path=rgb_path, thermal_path=thermal_path)
    results = [detector(frame.rgb, frame.thermal) for frame in source]
    for result in results:
        _ = result.coarse_saliency, result.reliability
    target_tracker, tracker = TargetTracker(), Tracker()
    start_seconds = time.thread_time()
    objects = [result.find_objects(min_area=_BASELINE_MIN_OBJECT_AREA) for result in results]
    targets = list(map(target_tracker.update, objects))
    middle_seconds = time.thread_time()
    tracks = [tracker.update(result, i / source.rate_hz) for i, result in enumerate(results)]
    before_ms, after_ms = np.diff([start_seconds, middle_seconds, time.thread_time()]) * 1e3
    width = results[0].size[0]
    print(
        f"{rgb_path.stem}: count changes {count_changes(objects)} -> "
        f"{count_changes(tracking.objects for tracking in tracks)}, "
        f"target jumps {count_jumps(targets, width)} -> "
        f"{count_jumps((tracking.target for tracking in tracks), width)}, "
        f"ms per frame {before_ms / len(results):.2f} -> {after_ms / len(results):.2f}"
    )


def main() -> None:
    """Parse the command line and print the scores."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=Path, help="a directory with videos in RGB/ and T/")
    parser.add_argument("--model", help="the model that is run on the videos")
    parser.add_argument("--sequences", type=int, default=5, help="the number per scenario")
    args = parser.parse_args()
    detector = Detector(args.model)
    cv2.setNumThreads(1)
    if args.sequences:
        # The tracker's constants were chosen on seeds below 100.
        print_sequence_scores(detector, range(100, 100 + args.sequences))
    for rgb_path in sorted(args.videos.glob("RGB/*")) if args.videos else ():
        print_video_scores(detector, rgb_path, args.videos / "T" / rgb_path.name)


if __name__ == "__main__":
    main()
