"""Reading bounding boxes in the YOLO text format."""

from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt


def read_boxes(path: Path) -> npt.NDArray[Any]:
    """Return N×4 left, top, right and bottom coordinates, as fractions of the image size."""
    rows = np.array(path.read_text().split(), np.float32).reshape(-1, 5)
    centers, sizes = rows[:, 1:3], rows[:, 3:]
    return np.hstack([centers - sizes / 2, centers + sizes / 2])
