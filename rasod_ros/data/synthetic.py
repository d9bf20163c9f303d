"""A synthetic scene for the demo and the tests: a pedestrian, with scripted camera failures."""

from collections.abc import Iterator
from dataclasses import replace
from enum import Enum
from typing import NamedTuple

import cv2
import numpy as np

from rasod_ros.data.file_source import FileSource
from rasod_ros.data.source import SourceFrame
from rasod_ros.imaging.types import Array, Image, Size

_RENDER_SIZE = (640, 480)
_RATE_HZ = 30.0
_HORIZON_ROW = 290
_EYE_LEVEL_ROW = 170
_NOISE_FRAME_COUNT = 7
_LOW_LIGHT_LOOKUP_TABLE = (255 * 0.1 * np.linspace(0, 1, 256) ** 1.8).astype(np.uint8)


class _SceneState(Enum):
    """The simulated camera state. Each value is the frame's description."""

    HEALTHY = "both cameras work"
    LOW_LIGHT = "the light has failed"
    THERMAL_OUTAGE = "the thermal camera has failed"


# Each state, with its duration in seconds.
_TIMELINE = (
    (_SceneState.HEALTHY, 2.5),
    (_SceneState.LOW_LIGHT, 3.5),
    (_SceneState.HEALTHY, 1.5),
    (_SceneState.THERMAL_OUTAGE, 3.5),
    (_SceneState.HEALTHY, 1.5),
)


class _Material(NamedTuple):
    color: tuple[int, int, int]
    thermal_level: int


_SKIN = _Material((222, 172, 140), 240)
_JACKET = _Material((226, 88, 28), 196)
_SLEEVE = _Material((190, 68, 20), 206)
_NEAR_TROUSER_LEG = _Material((38, 52, 92), 186)
_FAR_TROUSER_LEG = _Material((28, 38, 70), 176)
_LEATHER = _Material((44, 32, 26), 160)
_WALL_BRICK = _Material((150, 136, 120), 88)
_PAVING_STONE = _Material((122, 126, 124), 56)


class SyntheticScene(FileSource):
    """A deterministic 12.5 s loop at 30 Hz, with masks. Frames can be indexed.

    Args:
        size: The width and height of every image, in pixels.
        inject_failures: Whether to include a low-light interval and a thermal outage.
    """

    def __init__(self, size: Size = _RENDER_SIZE, *, inject_failures: bool = True) -> None:
        super().__init__("a generated scene", rate_hz=_RATE_HZ, is_continuous=True)
        self._size = size
        self._states = [
            state if inject_failures else _SceneState.HEALTHY
            for state, duration_seconds in _TIMELINE
            for _ in range(round(duration_seconds * _RATE_HZ))
        ]
        rng = np.random.default_rng(0)
        self._rgb_background, self._thermal_background = _render_background(rng)
        noise_shape = (_NOISE_FRAME_COUNT, *self._rgb_background.shape)
        self._noise_frames = rng.integers(0, 4, noise_shape, np.uint8)

    def __len__(self) -> int:
        return len(self._states)

    def __iter__(self) -> Iterator[SourceFrame]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> SourceFrame:
        """Render frame `index`. The scene repeats for indices beyond its length."""
        state = self._states[index % len(self)]
        rgb, thermal = self._rgb_background.copy(), self._thermal_background.copy()
        mask = np.zeros_like(thermal)
        loop_phase = 2 * np.pi * index / len(self)
        direction = 1 if np.sin(loop_phase) >= 0 else -1
        center_x = 320 - 190 * np.cos(loop_phase)
        self._draw_other_objects(rgb, thermal, mask, loop_phase)
        _draw_pedestrian(rgb, thermal, mask, center_x, direction, gait_phase=loop_phase * 11)
        if state is _SceneState.LOW_LIGHT:
            rgb = cv2.LUT(rgb, _LOW_LIGHT_LOOKUP_TABLE)
        noise = self._noise_frames[index % _NOISE_FRAME_COUNT]
        rgb = cv2.add(rgb, noise)
        thermal = cv2.add(cv2.blur(thermal, (5, 5)), noise.reshape(3, *thermal.shape)[0])
        if self._size != _RENDER_SIZE:
            rgb, thermal, mask = (cv2.resize(image, self._size) for image in (rgb, thermal, mask))
        has_thermal = state is not _SceneState.THERMAL_OUTAGE
        return SourceFrame(
            f"{index:06d}", rgb, thermal if has_thermal else None, mask > 127, state.value
        )

    def _draw_other_objects(
        self, rgb: Image, thermal: Image, mask: Image, loop_phase: float
    ) -> None:
        """Draw what is behind the pedestrian, which is nothing in this class."""


class DemoScene(SyntheticScene):
    """The scene with radiometric thermal, and a second pedestrian whom the first passes twice."""

    KELVIN_PER_COUNT = 0.01

    def __getitem__(self, index: int) -> SourceFrame:
        """Render frame `index`, with uint16 thermal counts of `KELVIN_PER_COUNT`."""
        frame = super().__getitem__(index)
        if frame.thermal is None:
            return frame
        # Level 0 is 5 °C, and skin is about 34 °C.
        return replace(frame, thermal=frame.thermal.astype(np.uint16) * 12 + 27815)

    def _draw_other_objects(
        self, rgb: Image, thermal: Image, mask: Image, loop_phase: float
    ) -> None:
        direction = -1 if np.sin(loop_phase) >= 0 else 1
        center_x = 320 + 230 * np.cos(loop_phase)
        _draw_pedestrian(rgb, thermal, mask, center_x, direction, loop_phase * 15, scale=0.55)


def _render_background(rng: np.random.Generator) -> tuple[Image, Image]:
    """Render a brick wall above paving, as an RGB and a thermal image."""
    width, height = _RENDER_SIZE
    rgb = np.full((height, width, 3), (170, 166, 156), np.uint8)
    thermal = np.full((height, width), 78, np.uint8)
    tile_rows = [(top, 22, 58, _WALL_BRICK) for top in range(-18, _HORIZON_ROW - 4, 22)]
    top, tile_height = _HORIZON_ROW, 12
    while top < height:
        tile_rows.append((top, tile_height, 4 * tile_height, _PAVING_STONE))
        top, tile_height = top + tile_height, tile_height * 5 // 4
    for top, tile_height, tile_width, material in tile_rows:
        for left in range(-int(rng.integers(tile_width)), width, tile_width):
            corners = (left + 1, top + 1), (left + tile_width - 2, top + tile_height - 2)
            color = rng.normal(material.color, 2) + rng.normal(0, 8)
            cv2.rectangle(rgb, *corners, color.tolist(), -1)
            cv2.rectangle(thermal, *corners, (material.thermal_level + rng.normal(0, 4),), -1)
    rgb_shading, thermal_shading = (
        cv2.resize(rng.normal(0, 7, (6, 8)), _RENDER_SIZE, interpolation=cv2.INTER_CUBIC)
        for _ in range(2)
    )
    texture = cv2.GaussianBlur(rng.normal(0, 16, (height, width)), (0, 0), 0.9)
    return (
        cv2.convertScaleAbs(rgb + (rgb_shading + texture)[..., None]),
        cv2.convertScaleAbs(thermal + thermal_shading),
    )


def _draw_pedestrian(
    rgb: Image,
    thermal: Image,
    mask: Image,
    center_x: float,
    direction: int,
    gait_phase: float,
    scale: float = 1.0,
) -> None:
    """Draw in place. `direction` is 1 for rightward or -1; `gait_phase` is in radians.

    A `scale` below 1 moves the pedestrian away, toward the vanishing point at eye level.
    """
    offset = (1 - scale) * np.array([center_x, _EYE_LEVEL_ROW])

    def draw_segment(
        start: Array, angle: float, length: float, width: int, material: _Material
    ) -> Array:
        """Draw a rounded line at `angle` radians from straight down, and return its end."""
        end = start + length * np.array([direction * np.sin(angle), np.cos(angle)])
        # Fixed-point coordinates with 4 fractional bits.
        endpoints = np.rint(16 * (scale * np.array([start, end]) + offset)).astype(int)
        width = round(scale * width)
        highlight_color = [min(1.15 * channel + 6, 255) for channel in material.color]
        for image, points, value, thickness in (
            (rgb, endpoints, material.color, width),
            (thermal, endpoints, (material.thermal_level,), width),
            (mask, endpoints, (255,), width),
            (rgb, endpoints - (2 * width, 0), highlight_color, width // 3),
        ):
            cv2.line(
                image, points[0].tolist(), points[1].tolist(), value, thickness, cv2.LINE_AA, 4
            )
        return end

    def draw_leg(phase: float, material: _Material) -> None:
        swing_angle = 0.42 * np.sin(phase)
        knee = draw_segment(hip, swing_angle, 76, 36, material)
        ankle = draw_segment(knee, swing_angle - 0.3 * (1 + np.cos(phase)), 74, 26, material)
        draw_segment(ankle + (0, 8), 1.45, 22, 17, _LEATHER)

    def draw_arm(phase: float) -> None:
        swing_angle = 0.5 * np.sin(phase)
        elbow = draw_segment(shoulder, swing_angle, 54, 24, _SLEEVE)
        wrist = draw_segment(elbow, swing_angle + 0.5, 44, 19, _SLEEVE)
        draw_segment(wrist, swing_angle + 0.5, 14, 15, _SKIN)

    hip = np.array([center_x, 272 + 3 * np.cos(2 * gait_phase)])
    shoulder = hip + (4 * direction, -92)
    draw_arm(gait_phase)
    draw_leg(gait_phase + np.pi, _FAR_TROUSER_LEG)
    draw_leg(gait_phase, _NEAR_TROUSER_LEG)
    draw_segment(shoulder + (3 * direction, -40), 0, 26, 19, _SKIN)
    draw_segment(shoulder + (0, 6), -0.04, 72, 56, _JACKET)
    draw_segment(shoulder + (2 * direction, -62), 0, 6, 42, _LEATHER)
    draw_segment(shoulder + (8 * direction, -54), 0, 10, 33, _SKIN)
    draw_arm(gait_phase + np.pi)
