"""Inference on one camera while the two are known to disagree."""

from dataclasses import replace

import cv2
import numpy as np

from rasod_ros.imaging.alignment import Alignment
from rasod_ros.imaging.camera_model import CameraModels
from rasod_ros.imaging.types import Image, get_image_size
from rasod_ros.registration.wiring import WiringFault
from rasod_ros.runtime.detector import Detector
from rasod_ros.runtime.result import Result

_IDENTITY_ALIGNMENT = Alignment.from_matrix(np.eye(3), None, None, undistorted=False)


def detect_with_single_camera(
    detector: Detector,
    rgb: Image,
    thermal: Image,
    camera_models: CameraModels,
    *,
    wiring_fault: WiringFault | None,
    min_reliability: float,
) -> Result:
    """Return the result of the better camera alone, at the size of `rgb`.

    That is RGB, whose geometry the outputs have, unless its reliability is below both
    `min_reliability` and that of thermal. With a `wiring_fault`, only `rgb` is used, as the type of
    image that it really is.
    """
    size = get_image_size(rgb)
    if wiring_fault in (WiringFault.SWAPPED, WiringFault.THERMAL_ON_BOTH):
        gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        camera_models = replace(camera_models, thermal=camera_models.rgb)
        return detector.detect_normalized(
            None, gray, size=size, lenses=camera_models, alignment=_IDENTITY_ALIGNMENT
        )
    rgb_result = detector.detect_normalized(rgb, None, lenses=camera_models)
    if wiring_fault or rgb_result.reliability.rgb >= min_reliability:
        return rgb_result
    thermal_result = detector.detect_normalized(None, thermal, size=size, lenses=camera_models)
    is_thermal_better = thermal_result.reliability.thermal > rgb_result.reliability.rgb
    return thermal_result if is_thermal_better else rgb_result
