"""The objects of a saliency map, and selection of one of them by position alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rasod_ros.imaging.types import Image, Size
from rasod_ros.runtime.regions import convert_to_pixel, find_regions

# Minimum mean saliency of a new target. Regions of an empty scene score lower.
_MIN_TARGET_SCORE = 0.7
# The target is retained while its mass is at least this fraction of the best candidate's.
_RETENTION_RATIO = 0.5
# It is also retained for this many consecutive frames in which it is weaker or undetected.
_MAX_MISS_COUNT = 5
# Maximum displacement between frames, as a fraction of the longer side of the target's box.
_MAX_DISPLACEMENT_RATIO = 1.0


@dataclass(frozen=True)
class SalientObject:
    """One region of a saliency map. Coordinates are pixels of the RGB frame."""

    box: tuple[float, float, float, float]
    """Left, top, width and height."""
    centre: tuple[float, float]
    """The centroid (x, y), where (0, 0) is the center of the top-left pixel."""
    score: float
    """Mean saliency of the region."""
    area: float
    """Fraction of the frame that the region covers."""

    @property
    def mass(self) -> float:
        """The product of `score` and `area`, by which objects are ranked."""
        return self.score * self.area


def find_objects(
    saliency: Image, frame_size: Size, *, threshold: float, min_area: float
) -> list[SalientObject]:
    """Return the regions of `saliency`, in descending order of `mass`.

    Args:
        saliency: A probability map of any resolution.
        frame_size: The (width, height) to which coordinates are scaled.
        threshold: A pixel belongs to a region if its saliency exceeds this.
        min_area: Regions smaller than this fraction of the frame are discarded.
    """
    objects = [
        SalientObject(
            region.get_box(frame_size),
            convert_to_pixel(region.centroid, frame_size),
            region.score,
            region.area,
        )
        for region in find_regions(saliency, threshold=threshold, min_area=min_area)
    ]
    return sorted(objects, key=lambda salient_object: -salient_object.mass)


class TargetTracker:
    """Selects one object as the target and tracks it across frames, with hysteresis.

    The target changes after more than five consecutive frames in which it is undetected or has
    less than half the mass of another candidate, or immediately if both conditions hold.
    It needs neither images nor times; `rasod_ros.Tracker` uses both, and follows every object.
    """

    def __init__(self) -> None:
        self._previous_target: SalientObject | None = None
        self._other_objects: list[SalientObject] = []
        self._miss_count = 0

    def update(self, objects: Sequence[SalientObject]) -> SalientObject | None:
        """Advance by one frame, and return the element of `objects` that is the target.

        `objects` must be ordered most salient first. Return None if no object qualifies, or while
        the previous target is undetected but still retained.
        """
        target = next(
            (candidate for candidate in objects if candidate.score >= _MIN_TARGET_SCORE), None
        )
        if (previous_target := self._previous_target) is not None:
            match = self._match_target(previous_target, objects)
            is_dominated = (
                target is not None
                and (match or previous_target).mass < _RETENTION_RATIO * target.mass
            )
            self._miss_count = self._miss_count + 1 if is_dominated or match is None else 0
            if self._miss_count > _MAX_MISS_COUNT or (is_dominated and match is None):
                self._miss_count = 0
            elif match is None:
                self._other_objects = list(objects)
                return None
            else:
                target = match
        self._previous_target = target
        self._other_objects = [candidate for candidate in objects if candidate is not target]
        return target

    def _match_target(
        self, previous_target: SalientObject, objects: Sequence[SalientObject]
    ) -> SalientObject | None:
        previous_area = math.prod(previous_target.box[2:])

        def is_plausible_match(candidate: SalientObject) -> bool:
            """Return whether `candidate` absorbed the target, or is near and no other object."""
            distance = math.dist(candidate.centre, previous_target.centre)
            return _compute_intersection_area(candidate, previous_target) > 0.5 * previous_area or (
                distance <= _MAX_DISPLACEMENT_RATIO * max(previous_target.box[2:])
                and all(
                    distance <= math.dist(candidate.centre, other.centre)
                    for other in self._other_objects
                )
            )

        def compute_similarity(candidate: SalientObject) -> tuple[float, float]:
            """Return the box IoU of `candidate`, and its negated distance to break ties."""
            intersection = _compute_intersection_area(candidate, previous_target)
            union = math.prod(candidate.box[2:]) + previous_area - intersection
            return intersection / union, -math.dist(candidate.centre, previous_target.centre)

        return max(filter(is_plausible_match, objects), key=compute_similarity, default=None)


def _compute_intersection_area(first: SalientObject, second: SalientObject) -> float:
    area = 1.0
    for axis in (0, 1):
        start = max(first.box[axis], second.box[axis])
        end = min(first.box[axis] + first.box[axis + 2], second.box[axis] + second.box[axis + 2])
        area *= max(end - start, 0)
    return area
