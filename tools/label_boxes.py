"""Write model-labelled masks for a dataset that has only bounding boxes, using SAM 2.

Usage: python -m tools.label_boxes DATASET OUTPUT_DIRECTORY

DATASET holds `RGB/` and `boxes/`, with one YOLO text file for each image. Requires `transformers`.
"""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import numpy.typing as npt
import torch
from torch.nn import functional
from tqdm import tqdm
from transformers import Sam2Config, Sam2Model

from tools.yolo_boxes import read_boxes

MODEL_NAME = "facebook/sam2.1-hiera-tiny"
# SAM 2 was trained at 1024 pixels; 768 halves the run time and exceeds the images' resolution.
INPUT_SIZE = 768
BOX_MARGIN_PIXELS = 3
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def load_model() -> Any:
    """Load SAM 2 with its feature map sizes set for `INPUT_SIZE`."""
    config: Any = Sam2Config.from_pretrained(MODEL_NAME)
    config.prompt_encoder_config.image_size = INPUT_SIZE
    config.vision_config.backbone_feature_sizes = [
        [INPUT_SIZE // stride] * 2 for stride in (4, 8, 16)
    ]
    model: Any = Sam2Model.from_pretrained(MODEL_NAME, config=config, use_kernels=False)
    return model.to("cuda" if torch.cuda.is_available() else "cpu", torch.float32).eval()


@torch.inference_mode()
def segment_boxes(model: Any, bgr: npt.NDArray[Any], boxes: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """Return the union of the boxes' masks as H×W uint8, each mask clipped to its box."""
    height, width = bgr.shape[:2]
    mask = np.zeros((height, width), np.uint8)
    if not len(boxes):
        return mask
    rgb = cv2.resize(bgr, (INPUT_SIZE, INPUT_SIZE), interpolation=cv2.INTER_CUBIC)[..., ::-1]
    pixels = torch.from_numpy((rgb / 255 - IMAGENET_MEAN) / IMAGENET_STD).float()
    output = model(
        pixel_values=pixels.permute(2, 0, 1)[None].to(model.device),
        input_boxes=torch.from_numpy(boxes * INPUT_SIZE)[None].to(model.device),
        multimask_output=False,
    )
    logits = functional.interpolate(output.pred_masks[0].cpu(), (height, width), mode="bilinear")
    margins = np.array([-1, -1, 1, 1]) * BOX_MARGIN_PIXELS
    pixel_boxes = np.rint(boxes * (width, height, width, height) + margins).astype(int).clip(0)
    for box_logits, (left, top, right, bottom) in zip(logits.numpy(), pixel_boxes, strict=True):
        mask[top:bottom, left:right][box_logits[0, top:bottom, left:right] > 0] = 255
    return mask


def main() -> None:
    """Write one PNG mask for each image. Existing masks are kept."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("output_directory", type=Path)
    arguments = parser.parse_args()
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    model = load_model()
    for image_path in tqdm(sorted((arguments.dataset / "RGB").iterdir())):
        mask_path = arguments.output_directory / f"{image_path.stem}.png"
        if not mask_path.exists():
            boxes = read_boxes(arguments.dataset / "boxes" / f"{image_path.stem}.txt")
            image = np.asarray(cv2.imread(str(image_path)))
            cv2.imwrite(str(mask_path), segment_boxes(model, image, boxes))


if __name__ == "__main__":
    main()
