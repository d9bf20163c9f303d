"""The images of a frame pair in the geometry of the output maps, at the RGB frame's size."""

import cv2
import numpy as np

from rasod_ros.imaging.alignment import Alignment
from rasod_ros.imaging.camera_model import CameraModels
from rasod_ros.imaging.resizing import Preprocessing
from rasod_ros.imaging.types import Image, get_image_size
from rasod_ros.imaging.warping import InputWarper
from rasod_ros.sensors.frames import FramePair

# In pixels a side; at least the resolution of common thermal sensors.
_THERMAL_WARP_SIZE = 768


class PairAligner:
    """Undistorts and aligns frame pairs as the detector does, without downscaling them."""

    def __init__(self) -> None:
        self._warper = InputWarper(Preprocessing(size=_THERMAL_WARP_SIZE), None)

    def align_pair(
        self, pair: FramePair, camera_models: CameraModels, alignment: Alignment | None
    ) -> tuple[Image | None, Image | None]:
        """Return the RGB and thermal images of `pair`, each None if the pair lacks it.

        `camera_models` holds the cameras to undistort. `alignment` is None for a shared view.
        """
        rgb, thermal = (frame.image if frame else None for frame in (pair.rgb, pair.thermal))
        if rgb is not None and camera_models.rgb and camera_models.rgb.distortion:
            size = get_image_size(rgb)
            remap_tables = camera_models.rgb.compute_remap_tables(size, np.eye(3), size)
            rgb = cv2.remap(rgb, *remap_tables, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        if thermal is None:
            return rgb, None
        size = pair.rgb_size or get_image_size(thermal)
        if alignment or camera_models.thermal:
            thermal = self._warper(None, thermal, pair.rgb_size, camera_models, alignment).thermal
            assert thermal is not None
        return rgb, cv2.resize(thermal, size)
