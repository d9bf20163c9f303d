"""Assignment of a frame's regions to tracks, including merged and fragmented regions."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from rasod_ros.runtime.regions import Region, merge_regions
from rasod_ros.tracking.box_filter import Edges
from rasod_ros.tracking.track import Detection, Observation, Track

# The standard deviations of a correct match: of the center in units of the object's size, of the
# logarithm of the width or height, and of an 8-bit level.
_CENTER_STD = 0.4
_LOG_SIZE_STD = 0.55
_APPEARANCE_STD = 15.0
# A change of lighting alters every level, so appearance alone cannot reject a match.
_MAX_APPEARANCE_COST = 8.0
_TENTATIVE_COST = 1.5
_MAX_COST = 14.0
# The fraction of a box that must lie within another box to count as a part of it.
_MIN_CONTAINMENT = 0.6
# A track in a shared region is occluded below this fraction of its box in pixels of its own.
_MIN_VISIBLE_FRACTION = 0.15
# A track cannot share a region whose box is this many times larger: it is occluded.
_MAX_AREA_RATIO = 10.0
# A region is a new object if the tracks within it span less than this fraction of its box.
_MIN_EXPLAINED_FRACTION = 0.4


def associate_detections(
    tracks: Sequence[Track],
    detections: Sequence[Detection],
    make_detection: Callable[[Region], Detection],
) -> tuple[dict[Track, Observation], list[Detection]]:
    """Return the observation of each detected track, and the detections that start new tracks.

    The filters of `tracks` must hold their predictions for the frame of `detections`.
    `make_detection` measures the appearance of a region that is cut or joined.
    """
    if not tracks or not detections:
        return {}, list(detections)
    costs = _compute_costs(tracks, detections)
    owners: dict[int, list[Track]] = defaultdict(list)
    for track_index, index in zip(
        *linear_sum_assignment(np.minimum(costs, _MAX_COST)), strict=True
    ):
        if costs[track_index, index] < _MAX_COST:
            owners[int(index)].append(tracks[track_index])
    matched_indices, matched_tracks = set(owners), {group[0] for group in owners.values()}
    for track in tracks:
        if track not in matched_tracks and track.is_reportable and track.separation_seconds > 0:
            index = _find_covering_detection(track.box_filter.edges, detections)
            if index is not None:
                owners[index].append(track)
    for index in owners.keys() - matched_indices:
        region_area = _compute_area(detections[index].region.edges)
        if _compute_area(_compute_outline(owners[index])) < _MIN_EXPLAINED_FRACTION * region_area:
            del owners[index]

    observations: dict[Track, Observation] = {}
    for index, group in owners.items():
        if len(group) > 1:
            observations |= _divide_region(detections[index].region, group, make_detection)
        else:
            observations[group[0]] = Observation(detections[index])

    new_detections = []
    for index, detection in enumerate(detections):
        if index in owners:
            continue
        for track, observation in observations.items():
            if _is_fragment(detection.region, track, observation):
                region = merge_regions([observation.detection.region, detection.region])
                observations[track] = observation._replace(detection=make_detection(region))
                break
        else:
            new_detections.append(detection)
    return observations, new_detections


def _compute_costs(tracks: Sequence[Track], detections: Sequence[Detection]) -> np.ndarray:
    """Return twice the negative log-likelihood of each track (row) and detection (column)."""
    means, scales, offsets = [], [], []
    for track in tracks:
        box = track.box_filter
        variance_ratio = 1 + box.position_variance / _CENTER_STD**2
        size = math.sqrt(box.width * box.height)
        std = _CENTER_STD * math.sqrt(variance_ratio)
        means.append((box.x, box.y, math.log(box.width), math.log(box.height), *track.appearance))
        scales.append(
            (std * (size + box.width) / 2, std * (size + box.height) / 2)
            + (_LOG_SIZE_STD,) * 2
            + (_APPEARANCE_STD,) * 4
        )
        offsets.append(2 * math.log(variance_ratio) + _TENTATIVE_COST * (not track.is_confirmed))
    features = []
    for region, appearance in detections:
        left, top, right, bottom = region.edges
        center = ((left + right) / 2, (top + bottom) / 2)
        features.append((*center, math.log(right - left), math.log(bottom - top), *appearance))
    errors = (np.array(features) - np.array(means)[:, None]) / np.array(scales)[:, None]
    # fmax maps the NaN of a missing camera to 0.
    squared_errors = np.fmax(errors * errors, 0)
    appearance_costs = np.minimum(squared_errors[..., 4:].sum(2) / 2, _MAX_APPEARANCE_COST)
    return squared_errors[..., :4].sum(2) + appearance_costs + np.array(offsets)[:, None]


def _compute_area(edges: Edges) -> float:
    return (edges[2] - edges[0]) * (edges[3] - edges[1])


def _compute_outline(tracks: Sequence[Track]) -> Edges:
    """Return the box that encloses the predicted boxes of `tracks`."""
    lefts, tops, rights, bottoms = zip(*(track.box_filter.edges for track in tracks), strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def _compute_containment(inner: Edges, outer: Edges) -> float:
    """Return the fraction of the box `inner` that lies within `outer`."""
    if (width := min(inner[2], outer[2]) - max(inner[0], outer[0])) <= 0:
        return 0.0
    height = max(min(inner[3], outer[3]) - max(inner[1], outer[1]), 0)
    return width * height / _compute_area(inner)


def _find_covering_detection(edges: Edges, detections: Sequence[Detection]) -> int | None:
    containments = [_compute_containment(edges, region.edges) for region, _ in detections]
    maximum = max(containments)
    index = containments.index(maximum)
    is_comparable = _compute_area(detections[index].region.edges) < _MAX_AREA_RATIO * _compute_area(
        edges
    )
    return index if maximum >= _MIN_CONTAINMENT and is_comparable else None


def _is_fragment(region: Region, track: Track, observation: Observation) -> bool:
    """Return whether `region` is inside the box of `track`, above or below its `observation`.

    A region beside the observation may be a second object that is moving away.
    """
    if _compute_containment(region.edges, track.box_filter.edges) < _MIN_CONTAINMENT:
        return False
    left, top, right, bottom = observation.detection.region.edges
    vertical_distance = max(region.edges[1] - bottom, top - region.edges[3])
    return vertical_distance < 0.5 * (bottom - top) and (
        _compute_containment(region.edges, (left, 0, right, 1)) >= 0.5
    )


def _divide_region(
    region: Region, tracks: Sequence[Track], make_detection: Callable[[Region], Detection]
) -> dict[Track, Observation]:
    """Assign each pixel of `region` to the nearest predicted box of `tracks`.

    A track observes only the edges that it contributes to the outline of the group. The boundary
    between two parts would repel the tracks, so that they could never cross.
    """
    height, width = region.mask.shape
    x = (np.arange(width, dtype=np.float32) + (region.left + 0.5)) / region.map_size[0]
    y = (np.arange(height, dtype=np.float32) + (region.top + 0.5)) / region.map_size[1]
    boxes = [track.box_filter for track in tracks]
    distances = [
        ((x - box.x) / box.width) ** 2 + ((y[:, None] - box.y) / box.height) ** 2 for box in boxes
    ]
    min_distances = np.minimum.reduce(distances)
    outline = _compute_outline(tracks)
    observations = {}
    for track, box, distance in zip(tracks, boxes, distances, strict=True):
        part = region.select_pixels(distance == min_distances)
        if part is None or part.area < _MIN_VISIBLE_FRACTION * box.width * box.height:
            continue
        tolerances = (0.1 * box.width, 0.1 * box.height) * 2
        is_edge_observed = tuple(
            abs(edge - outer_edge) <= tolerance
            for edge, outer_edge, tolerance in zip(box.edges, outline, tolerances, strict=True)
        )
        observations[track] = Observation(make_detection(part), is_edge_observed, is_shared=True)
    return observations
