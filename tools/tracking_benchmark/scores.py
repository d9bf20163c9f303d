"""Identity scores against known boxes, and stability scores that need no labels."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from rasod_ros.runtime.objects import SalientObject
from rasod_ros.tracking.tracker import Tracker

from .sequences import Box, LabeledFrame

_MIN_IOU = 0.5
_JUMP_WIDTH_FRACTION = 0.1


class IdentityScores(NamedTuple):
    """The counts behind IDF1 (Ristani et al., 2016), and the ID switches of CLEAR MOT."""

    true_positive_count: int
    box_count: int
    """The number of true boxes plus the number of reported boxes."""
    switch_count: int

    @property
    def idf1(self) -> float:
        """The F1 score under the best one-to-one mapping of people to track IDs."""
        return 2 * self.true_positive_count / self.box_count


def score_identities(frames: Iterable[LabeledFrame]) -> IdentityScores:
    """Run a default tracker on `frames`, and compare its boxes at an IoU of 0.5."""
    tracker = Tracker()
    overlap_counts: Counter[tuple[int, int]] = Counter()
    last_ids: dict[int, int] = {}
    box_count = switch_count = 0
    for time_seconds, result, boxes, occluded_boxes in frames:
        objects = tracker.update(result, time_seconds).objects
        true_boxes = [*boxes.values(), *occluded_boxes]
        ious = np.array(
            [
                [_compute_iou(box, tracked_object.box) for tracked_object in objects]
                for box in true_boxes
            ]
        )
        ious *= ious >= _MIN_IOU
        rows = dict(enumerate(boxes))
        # As in CLEAR MOT, an existing correspondence is kept while it is valid.
        gains = ious.copy()
        for row, column in np.argwhere(ious[: len(boxes)]).tolist():
            overlap_counts[rows[row], objects[column].track_id] += 1
            gains[row, column] += 1 + (last_ids.get(rows[row]) == objects[column].track_id)
        box_count += len(boxes) + len(objects)
        for row, column in zip(*linear_sum_assignment(gains, maximize=True), strict=True):
            if ious[row, column] and row in rows:
                track_id = objects[column].track_id
                switch_count += last_ids.get(rows[row], track_id) != track_id
                last_ids[rows[row]] = track_id
            elif ious[row, column]:
                box_count -= 1
    counts = np.zeros(np.max([(0, 0), *overlap_counts], axis=0) + 1, int)
    for pair, count in overlap_counts.items():
        counts[pair] = count
    true_positive_count = int(counts[linear_sum_assignment(counts, maximize=True)].sum())
    return IdentityScores(true_positive_count, box_count, switch_count)


def count_changes(objects_by_frame: Iterable[Sequence[SalientObject]]) -> int:
    """Return the number of frames whose object count differs from the previous frame's."""
    return sum(previous != current for previous, current in pairwise(map(len, objects_by_frame)))


def count_jumps(targets: Iterable[SalientObject | None], frame_width: int) -> int:
    """Return how often the target moves over a tenth of `frame_width`, across gaps too."""
    return sum(
        math.dist(previous.centre, current.centre) > _JUMP_WIDTH_FRACTION * frame_width
        for previous, current in pairwise(filter(None, targets))
    )


def _compute_iou(first: Box, second: Box) -> float:
    intersection = math.prod(
        max(min(first[i] + first[i + 2], second[i] + second[i + 2]) - max(first[i], second[i]), 0)
        for i in (0, 1)
    )
    return intersection / (first[2] * first[3] + second[2] * second[3] - intersection)
