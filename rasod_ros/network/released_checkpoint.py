"""The importer for the authors' `RASOD_best.pth`, and the only module that uses its key names."""

import pickle
import re
from pathlib import Path

import torch

from rasod_ros.errors import ModelError
from rasod_ros.imaging.resizing import Preprocessing
from rasod_ros.network.config import PRESETS
from rasod_ros.network.metadata import ModelInfo

RELEASED_MODEL_INFO = ModelInfo(PRESETS["released"], Preprocessing(size=352, resampling="pillow"))

_STREAMS_BY_PREFIX = {"rgb": "rgb", "the": "thermal", "ful": "fusion"}
# (pattern, replacement) pairs, applied in order, each to the result of the previous one.
_KEY_SUBSTITUTIONS = [
    (r"^module\.", ""),
    (r"^layer_the0", "encoder.thermal_input"),
    (r"^backbone\.conv1", "encoder.backbone.stem.0"),
    (r"^backbone\.bn1", "encoder.backbone.stem.1"),
    *(
        (rf"^backbone\.layer{index + 1}\.layers", f"encoder.backbone.stages.{index}")
        for index in range(4)
    ),
    (r"dhe_layers", "convs"),
    (r"main_conv", "main"),
    (r"adapter_(rgb|t)\.([0-7])", r"adapter.\1.#\2"),
    *((f"#{n}", f"{n // 3}.{n % 3}") for n in range(8)),
    (r"gate_(rgb|t)\.3", r"router.\1"),
    (r"\.t\.", ".thermal."),
    (r"^fu_(\d)", r"decoder.levels.\1.mfm"),
    *(
        substitution
        for n, modality in ((1, "rgb"), (2, "thermal"))
        for substitution in (
            (f"reduc_{n}", f"{modality}.reduce"),
            (f"layer_{n}0", f"{modality}.cue"),
            (f"layer_{n}1", f"{modality}.refine"),
            (f"channel_mul_conv{n}", f"{modality}.attention"),
        )
    ),
    (r"conv2d", "mask"),
    (r"layer_ful1", "merge"),
    (r"layer_ful2", "carry"),
    *(
        substitution
        for n, (prefix, stream) in enumerate(_STREAMS_BY_PREFIX.items())
        for substitution in (
            (rf"^{prefix}_gcm_(\d)", rf"decoder.levels.\1.{stream}"),
            (rf"^{prefix}_conv_out", f"heads.{n}"),
        )
    ),
    (r"branch(0|[123](?=_0))(_0)?\.0", r"entries.\1"),
    *((f"branch{n + 1}_1", f"branches.{n}") for n in range(3)),
    (r"conv_cat", "merge"),
    (r"conv_res", "shortcut"),
    (r"\.conv\.", ".0."),
    (r"\.bn\.", ".1."),
    (r"^bridge_(\d)", r"decoder.levels.\1.exchange"),
    (r"unc_head_r", "rgb_predictor"),
    (r"unc_head_t", "thermal_predictor"),
    (r"trans_t2r", "to_rgb"),
    (r"trans_r2t", "to_thermal"),
    (r"^ful_layer(\d)", r"decoder.levels.\1.competition"),
    (r"conv_rgb", "rgb"),
    (r"conv_the", "thermal"),
    (r"reliability_net", "judge"),
    (r"fusion_conv", "output"),
]


def load_released_state_dict(path: Path) -> dict[str, torch.Tensor]:
    """Load the `.pth` file at `path`, and rename its keys to those of `RaSod`.

    Raises:
        ModelError: The file is unreadable or contains anything other than tensors.
    """
    try:
        state_dict = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError):
        state_dict = None
    if not isinstance(state_dict, dict) or not all(map(torch.is_tensor, state_dict.values())):
        raise ModelError(f"model {path} is corrupt or not a plain state dict; download it again")
    return {_rename_key(str(key)): tensor for key, tensor in state_dict.items()}


def _rename_key(key: str) -> str:
    for pattern, replacement in _KEY_SUBSTITUTIONS:
        key = re.sub(pattern, replacement, key)
    return key
