"""Writers for image files and datasets, and metrics that compare images."""

import cv2
import numpy as np


def write_image(path, pixels):
    """Encode an RGB or single-channel image in the format of the suffix, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    opencv_pixels = pixels[..., ::-1] if pixels.ndim == 3 else pixels
    path.write_bytes(cv2.imencode(path.suffix.lower(), opencv_pixels)[1].tobytes())
    return path


def write_dataset(root, frames, directory_names=("RGB", "T", "GT")):
    """Write the RGB, thermal and mask images of `frames` as PNG files, and return `root`.

    An empty entry in `directory_names` omits the corresponding images.
    """
    for frame in frames:
        images = (frame.rgb, frame.thermal, frame.mask * np.uint8(255))
        for directory_name, image in zip(directory_names, images, strict=True):
            if directory_name:
                write_image(root / directory_name / f"{frame.stem}.png", image)
    return root


def compute_iou(saliency, mask):
    """Return the intersection over union of `mask` and `saliency` thresholded at half scale."""
    predicted_mask = saliency > (127 if saliency.dtype == np.uint8 else 0.5)
    return (predicted_mask & mask).sum() / (predicted_mask | mask).sum()


def compute_mean_absolute_error(actual, expected):
    """Return the mean absolute difference, computed in float64 so that uint8 cannot wrap."""
    return np.abs(actual.astype(float) - expected).mean()
