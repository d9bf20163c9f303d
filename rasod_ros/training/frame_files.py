"""Training frames that are read with the node's palette, crop and alignment."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from rasod_ros.data.dataset import FramePaths
from rasod_ros.errors import SettingsError
from rasod_ros.imaging.alignment import Alignment
from rasod_ros.imaging.camera_model import CameraModels
from rasod_ros.imaging.resizing import Preprocessing
from rasod_ros.imaging.types import Image, Size
from rasod_ros.imaging.warping import InputWarper
from rasod_ros.parameters import Parameters, load_parameters

# Pixels a side of an aligned thermal image, which is above every bundled recipe's input size.
_ALIGNED_SIZE = 512


@dataclass(frozen=True)
class ConfiguredFramePaths(FramePaths):
    """A frame of a dataset that has a parameter file."""

    parameters: Parameters


def configure_frames(frames: list[FramePaths], params_file: str) -> list[FramePaths]:
    """Attach the parameters in `params_file` to `frames`; return `frames` if it is empty.

    Raises `SettingsError` if the file or its alignment is invalid, or needs a camera_info.
    """
    if not params_file:
        return frames
    parameters = load_parameters(Path(params_file).expanduser())
    if parameters.undistort:
        raise SettingsError(
            f"{params_file} sets undistort, but a dataset has no camera_info; "
            "train on the output of `rasod extract`, without the parameter file"
        )
    if parameters.alignment:
        _get_warper(parameters.alignment)
    return [ConfiguredFramePaths(**vars(frame), parameters=parameters) for frame in frames]


def align_thermal(thermal: Image, rgb_size: Size, alignment_path: str) -> Image:
    """Return the normalized `thermal` in the view of RGB frames of `rgb_size`, as the node does.

    The result is square, like the network's input.
    """
    inputs = _get_warper(alignment_path)(None, thermal, rgb_size, CameraModels())
    return np.asarray(inputs.thermal)


@lru_cache
def _get_warper(alignment_path: str) -> InputWarper:
    return InputWarper(Preprocessing(size=_ALIGNED_SIZE), Alignment.load(alignment_path))
