import cv2
import numpy as np
import pytest

from tools.tracking_benchmark.sequences import FRAME_SIZE, make_result


@pytest.fixture
def make_box_result(detector):
    """Return a factory of 640×480 results from boxes: (left, top, width, height[, saliency])."""

    def build_result(*boxes, has_thermal=True):
        saliency = np.zeros(FRAME_SIZE[::-1], np.float32)
        for left, top, width, height, score in ((*box, 0.95)[:5] for box in boxes):
            saliency[top : top + height, max(left, 0) : left + width] = score
        saliency = cv2.resize(saliency, (256, 256), interpolation=cv2.INTER_AREA)
        rgb = np.zeros((256, 256, 3), np.uint8)
        return make_result(
            saliency, rgb, rgb[..., 0].copy() if has_thermal else None, detector.info
        )

    return build_result
