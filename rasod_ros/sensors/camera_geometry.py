"""The model of one camera's frames, from its CameraInfo and the frames' actual size."""

from typing import Any

from rasod_ros.errors import FrameError
from rasod_ros.imaging.camera_model import CameraModel
from rasod_ros.imaging.types import Size


class CameraGeometry:
    """Holds a `CameraModel` only while the CameraInfo is valid and consistent with the frames."""

    def __init__(self) -> None:
        self.model: CameraModel | None = None
        """The model of the normalized frames."""
        self.warning = self._info_warning = "no camera_info was received"
        """Why `model` is None; otherwise empty."""
        self.contradicts_frames = False
        """Whether the CameraInfo is valid, but for frames of another shape."""
        self._crop_rows = (0, 0)
        self._declared_model: CameraModel | None = None
        self._frame_size: Size | None = None

    def set_camera_info(self, message: Any) -> None:
        """Use the CameraInfo `message`, whose K and D must describe the frames as received."""
        try:
            declared_model, self._info_warning = CameraModel.from_camera_info(message), ""
        except FrameError as error:
            declared_model, self._info_warning = None, str(error)
        if declared_model is None or declared_model != self._declared_model:
            self._declared_model = declared_model
            self._update_model()

    def set_frame_size(self, size: Size, crop_rows: tuple[int, int]) -> None:
        """Record the latest frame's `size`, after the removal of `crop_rows` (top, bottom)."""
        if (size, crop_rows) != (self._frame_size, self._crop_rows):
            self._frame_size, self._crop_rows = size, crop_rows
            self._update_model()

    def _update_model(self) -> None:
        model, warning = self._declared_model, self._info_warning
        if model is not None and self._frame_size is not None:
            try:
                model = model.fit_to_frames(self._frame_size, *self._crop_rows)
            except FrameError as error:
                model, warning = None, str(error)
        self.model, self.warning = model, warning
        self.contradicts_frames = model is None and self._declared_model is not None
