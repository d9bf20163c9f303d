"""Segmentation of a saliency map into regions, one for each object."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from rasod_ros.imaging.types import Array, Image, Size, get_image_size

# A region is cut at a column whose saliency sum is below this fraction of the peak on each side.
_MAX_VALLEY_RATIO = 0.4
# Both peaks must be this high, relative to each other and in map pixels.
_MIN_PEAK_RATIO = 0.4
_MIN_PEAK_PIXELS = 8


class Region:
    """A set of pixels of a saliency map of `map_size`.

    `saliency` is a tight crop of the map that starts at column `left` and row `top`. It is 0 at
    the pixels that do not belong to the region.
    """

    def __init__(self, left: int, top: int, saliency: Image, map_size: Size) -> None:
        self.left, self.top, self.saliency, self.map_size = left, top, saliency, map_size
        self.mask: Image = (saliency > 0).view(np.uint8)
        height, width = saliency.shape
        map_width, map_height = map_size
        self.window = np.s_[top : top + height, left : left + width]
        """The index of the crop in the map."""
        self.edges = (
            left / map_width,
            top / map_height,
            (left + width) / map_width,
            (top + height) / map_height,
        )
        """Left, top, right and bottom, as fractions of the frame."""
        moments = cv2.moments(self.mask)
        self.area = moments["m00"] / (map_width * map_height)
        """The fraction of the frame that the region covers."""
        self.score: float = cv2.mean(saliency, self.mask)[0]
        """The mean saliency."""
        self.centroid = complex(
            (left + moments["m10"] / moments["m00"] + 0.5) / map_width,
            (top + moments["m01"] / moments["m00"] + 0.5) / map_height,
        )
        """x + iy, as fractions of the frame."""

    def get_box(self, frame_size: Size) -> tuple[float, float, float, float]:
        """Return left, top, width and height in pixels of `frame_size`."""
        scale_x, scale_y = frame_size[0] / self.map_size[0], frame_size[1] / self.map_size[1]
        height, width = self.mask.shape
        return self.left * scale_x, self.top * scale_y, width * scale_x, height * scale_y

    def select_pixels(self, is_selected: Array) -> "Region | None":
        """Return the part where `is_selected`, broadcast to the crop, is true; None if empty."""
        selected_mask: Array = self.mask & is_selected.view(np.uint8)
        left, top, width, height = cv2.boundingRect(selected_mask)
        if not width:
            return None
        saliency = (self.saliency * is_selected)[top : top + height, left : left + width]
        return Region(self.left + left, self.top + top, saliency, self.map_size)


def convert_to_pixel(point: complex, frame_size: Size) -> tuple[float, float]:
    """Convert `point` from x + iy in fractions of the frame to (x, y) in pixels of `frame_size`."""
    return point.real * frame_size[0] - 0.5, point.imag * frame_size[1] - 0.5


def find_regions(saliency: Image, *, threshold: float, min_area: float) -> list[Region]:
    """Return the connected components of `saliency`, with touching neighbors separated.

    Args:
        saliency: A float32 probability map.
        threshold: A pixel belongs to a region if its saliency exceeds this.
        min_area: Regions smaller than this fraction of the map are discarded.
    """
    mask = (saliency > threshold).view(np.uint8)
    # Tracing outlines is ten times faster than labeling every pixel of a mostly empty map.
    contours, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    regions: list[Region] = []
    for index, contour in enumerate(contours):
        left, top, width, height = cv2.boundingRect(contour)
        is_hole = hierarchy[0, index, 3] >= 0
        if is_hole or width * height < min_area * saliency.size:
            continue
        window = np.s_[top : top + height, left : left + width]
        labels, (x, y) = mask[window].copy(), contour[0, 0].tolist()
        cv2.floodFill(labels, None, (x - left, y - top), (2,), flags=8)  # type: ignore[call-overload]
        crop = saliency[window] * (labels == 2)
        regions += _split_at_valleys(Region(left, top, crop, get_image_size(saliency)))
    return [region for region in regions if region.area >= min_area]


def merge_regions(regions: Sequence[Region]) -> Region:
    """Return the union of disjoint `regions` of one map."""
    left, top = min(region.left for region in regions), min(region.top for region in regions)
    bottom, right = (max(region.window[axis].stop for region in regions) for axis in (0, 1))
    saliency = np.zeros((bottom - top, right - left), np.float32)
    for region in regions:
        height, width = region.saliency.shape
        saliency[region.top - top :, region.left - left :][:height, :width] += region.saliency
    return Region(left, top, saliency, regions[0].map_size)


def _split_at_valleys(region: Region) -> Iterator[Region]:
    """Cut `region` at the deep minima of its column sums, which lie between upright neighbors.

    Rows are never cut: a neck or a waist is as narrow as the contact between two objects.
    """
    height, width = region.mask.shape
    if height > _MIN_PEAK_PIXELS and width > _MIN_PEAK_PIXELS:
        profile = region.saliency.sum(0)
        left_peaks = np.maximum.accumulate(profile)
        right_peaks = np.maximum.accumulate(profile[::-1])[::-1]
        lower_peaks = np.minimum(left_peaks, right_peaks)
        is_prominent = lower_peaks >= max(_MIN_PEAK_RATIO * left_peaks[-1], _MIN_PEAK_PIXELS)
        ratios = np.where(is_prominent, profile / lower_peaks, 1)
        if ratios[column := ratios.argmin()] < _MAX_VALLEY_RATIO:
            is_left = np.arange(len(profile)) < column
            for part in filter(None, map(region.select_pixels, (is_left, ~is_left))):
                yield from _split_at_valleys(part)
            return
    yield region
