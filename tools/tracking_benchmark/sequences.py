"""Generated sequences with known identities. They simulate the network's output and its errors."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from rasod_ros.imaging.types import Array, Image
from rasod_ros.imaging.warping import NetworkInput
from rasod_ros.network.metadata import ModelInfo
from rasod_ros.runtime.raw_output import RawOutput
from rasod_ros.runtime.result import Reliability, Result

Box = tuple[float, float, float, float]
"""Left, top, width and height in pixels."""

FRAME_SIZE = (640, 480)
_MAP_SIZE = 256
_FRAME_TO_MAP = np.diag([_MAP_SIZE / FRAME_SIZE[0], _MAP_SIZE / FRAME_SIZE[1]])
_DURATION_SECONDS = 8.0
_PERSON_COUNT = 4
_OCCLUDER_CORNERS = np.array([[290, -200], [350, -200], [350, 700], [290, 700]])
# An upright person of height 1: the center and the semi-axes of the body and of the head.
_BODY_ELLIPSES = (((0, 0.09), (0.16, 0.41)), ((0, -0.39), (0.08, 0.11)))
_OUTLINE = np.exp(2j * np.pi * np.arange(16) / 16).view(float).reshape(-1, 2)
# A person counts as present with at least this fraction of the pixels in view.
_MIN_VISIBLE_FRACTION = 0.25


@dataclass(frozen=True)
class Scenario:
    """The conditions of a sequence, in addition to crossings, flicker and false detections."""

    rate_hz: float = 30.0
    has_camera_motion: bool = False
    """Pan, tilt, roll and zoom, with a jolt of up to 50 pixels about once a second."""
    has_occluder: bool = False
    """A pillar 60 pixels wide."""
    has_outages: bool = False
    """RGB and then thermal are lost for 1.5 s each, and both for 0.5 s."""


SCENARIOS = {
    "crossings": Scenario(),
    "camera motion": Scenario(has_camera_motion=True),
    "occlusion": Scenario(has_occluder=True),
    "outages": Scenario(has_outages=True),
    "all": Scenario(30, True, True, True),
    "all, 9 Hz": Scenario(9, True, True, True),
}


class LabeledFrame(NamedTuple):
    """A result, and the true box of each person by index."""

    time_seconds: float
    result: Result
    boxes: dict[int, Box]
    occluded_boxes: list[Box]
    """People who are mostly hidden. Reporting them is neither required nor an error."""


def make_result(
    saliency: Image, rgb: Image | None, thermal: Image | None, info: ModelInfo
) -> Result:
    """Return a result of `FRAME_SIZE` with the square map `saliency` and images of its size."""
    probability = saliency.clip(1e-4, 1 - 1e-4).astype(np.float32)
    maps = np.zeros((4, len(saliency) // 4, len(saliency) // 4), np.float32)
    raw_output = RawOutput(np.log(probability / (1 - probability)), maps)
    result = Result(raw_output, NetworkInput(rgb, thermal), FRAME_SIZE, info)
    result.reliability = Reliability(float(rgb is not None), float(thermal is not None))
    return result


def generate_sequence(scenario: Scenario, seed: int, info: ModelInfo) -> Iterator[LabeledFrame]:
    """Yield 8 s in which four people walk on curved paths, two in each direction."""
    rng = np.random.default_rng(seed)
    heights = np.sort(rng.uniform(60, 150, _PERSON_COUNT))
    directions = rng.permutation(np.resize([1, -1], _PERSON_COUNT))
    speeds = directions * rng.uniform(35, 70, _PERSON_COUNT)
    starts = np.c_[
        320 - speeds * rng.uniform(2.5, 5.5, _PERSON_COUNT), rng.uniform(170, 310, _PERSON_COUNT)
    ]
    phases = rng.uniform(0, 2 * np.pi, (_PERSON_COUNT + 2, 2))
    levels = np.c_[rng.uniform(30, 220, (_PERSON_COUNT, 3)), rng.uniform(170, 220, _PERSON_COUNT)]
    texture = cv2.resize(rng.uniform(50, 150, (60, 60, 4)).astype(np.uint8), (512, 512))
    texture_to_world = np.array([[2.5, 0, -320], [0, 2.5, -400], [0, 0, 1]])
    camera_offset, dropout_ends = np.zeros(2), np.zeros(_PERSON_COUNT)
    for time_seconds in np.arange(0, _DURATION_SECONDS, 1 / scenario.rate_hz).tolist():
        world_to_frame: Array = np.eye(2, 3)
        if scenario.has_camera_motion:
            if rng.random() < 1 / scenario.rate_hz:
                camera_offset = rng.uniform(-25, 25, 2)
            pan, tilt, roll, zoom = np.sin(time_seconds * np.r_[2, 3, 1.5, 1] + phases[-2:].ravel())
            world_to_frame = cv2.getRotationMatrix2D((320, 240), 5 * roll, 1 + 0.1 * zoom)
            world_to_frame[:, 2] = world_to_frame[:, 2] + camera_offset + (90 * pan, 30 * tilt)
        world_to_map = _FRAME_TO_MAP @ world_to_frame
        image = cv2.warpAffine(texture, world_to_map @ texture_to_world, (_MAP_SIZE, _MAP_SIZE))
        oscillation = 15 * np.sin(time_seconds * 1.3 + phases[:_PERSON_COUNT])
        centers = starts + oscillation + np.outer(speeds, (time_seconds, 0))
        outlines = [
            [
                cv2.transform(((_OUTLINE * axes + offset) * height + center)[None], world_to_map)[0]
                for offset, axes in _BODY_ELLIPSES
            ]
            for center, height in zip(centers, heights, strict=True)
        ]
        labels = np.zeros((_MAP_SIZE, _MAP_SIZE), np.uint8)
        for index, polygons in enumerate(outlines):
            for polygon in polygons:
                _fill_polygon(labels, polygon, [index + 1])
                _fill_polygon(image, polygon, levels[index].tolist())
        if scenario.has_occluder:
            pillar = cv2.transform(_OCCLUDER_CORNERS[None].astype(float), world_to_map)[0]
            _fill_polygon(labels, pillar, [0])
            _fill_polygon(image, pillar, [90] * 4)
        # Each person is missed for up to 0.3 s about every 2 s.
        is_dropped = rng.random(_PERSON_COUNT) < 0.5 / scenario.rate_hz
        dropout_ends[is_dropped] = time_seconds + rng.uniform(0, 0.3)
        scores = rng.uniform(0.8, 1, _PERSON_COUNT) * (dropout_ends <= time_seconds)
        saliency = _simulate_saliency(labels, scores, rng)
        has_rgb = not (scenario.has_outages and 1.5 <= time_seconds < 3)
        has_thermal = not (scenario.has_outages and 4 <= time_seconds < 5.5)
        if scenario.has_outages and 6.5 <= time_seconds < 7:
            continue
        image = cv2.add(image, rng.integers(0, 6, image.shape, np.uint8))
        rgb = cv2.cvtColor(image, cv2.COLOR_RGBA2RGB) if has_rgb else None
        result = make_result(saliency, rgb, image[..., 3].copy() if has_thermal else None, info)
        yield LabeledFrame(time_seconds, result, *_compute_true_boxes(labels, outlines))


def _fill_polygon(image: Image, polygon: Array, value: list[float]) -> None:
    cv2.fillConvexPoly(image, np.rint(16 * polygon).astype(np.int32), value, shift=4)


def _simulate_saliency(labels: Image, scores: Array, rng: np.random.Generator) -> Image:
    """Return a blurred and noisy map, with a false region in one frame of three."""
    saliency = np.r_[0, scores].astype(np.float32)[labels]
    if rng.random() < 1 / 3:
        center = rng.integers(0, _MAP_SIZE, 2).tolist()
        cv2.circle(saliency, center, int(rng.integers(3, 10)), (0.9,), -1)
    gain = cv2.resize(rng.normal(1.05, 0.25, (32, 32)).astype(np.float32), saliency.shape)
    return cv2.blur(saliency, (3, 3)) * gain


def _compute_true_boxes(
    labels: Image, outlines: list[list[Array]]
) -> tuple[dict[int, Box], list[Box]]:
    boxes, occluded_boxes = {}, []
    for index, polygons in enumerate(outlines):
        mask = (labels == index + 1).view(np.uint8)
        is_visible = cv2.countNonZero(mask) >= _MIN_VISIBLE_FRACTION * sum(
            cv2.contourArea(polygon.astype(np.float32)) for polygon in polygons
        )
        rectangle = cv2.boundingRect(mask if is_visible else np.vstack(polygons).astype(np.int32))
        box = tuple((rectangle / np.tile(_FRAME_TO_MAP.diagonal(), 2)).tolist())
        if is_visible:
            boxes[index] = box
        else:
            occluded_boxes.append(box)
    return boxes, occluded_boxes
