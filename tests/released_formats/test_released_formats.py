"""Files of each released format must load in every later release. Never regenerate `files/`.

| Files                       | Origin                                                            |
|-----------------------------|-------------------------------------------------------------------|
| model_v1.*, alignment_v1    | Written by commit 4e2da03                                         |
| model_v2.*                  | Written by commit d3eb44e                                         |
| parameters_default, recipes | Copied from config/ at d3eb44e                                    |
| parameters_custom           | Every parameter of d3eb44e, at a value other than its default     |

The models have seeded random weights and timm's `test_convnext` backbone. Each `.expected.npz`
contains an input pair and the result of the same commit's `Detector` with torch in fp32.
"""

from pathlib import Path

import msgspec
import numpy as np
import pytest
import yaml

from rasod_ros import Detector
from rasod_ros.imaging.alignment import Alignment
from rasod_ros.parameters import load_parameters

FILES_DIRECTORY = Path(__file__).parent / "files"


def assert_contains_values(actual, expected):
    """Assert that `actual` equals `expected` recursively, ignoring additional keys in `actual`."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains_values(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains_values(actual_item, expected_item)
    else:
        # YAML parses 5e-5 as a string.
        assert actual == (float(expected) if isinstance(actual, float) else expected)


@pytest.mark.parametrize("format_version", [1, 2])
@pytest.mark.parametrize(
    ("suffix", "backend"),
    [("onnx", "openvino"), ("safetensors", "torch"), ("safetensors", "openvino")],
)
def test_model_reproduces_recorded_outputs(format_version, suffix, backend):
    if suffix == "safetensors":
        pytest.importorskip("torch")
    expected = np.load(FILES_DIRECTORY / f"model_v{format_version}.expected.npz")
    detector = Detector(FILES_DIRECTORY / f"model_v{format_version}.{suffix}", backend, "fp32")
    result = detector(expected["rgb"], expected["thermal"])
    for name in ("saliency", "uncertainty", "modality_weight"):
        np.testing.assert_allclose(getattr(result, name), expected[name], atol=1e-4, err_msg=name)
    reliability = [result.reliability.rgb, result.reliability.thermal]
    np.testing.assert_allclose(reliability, expected["reliability"], atol=1e-4)


def test_alignment_reproduces_recorded_matrix():
    alignment = Alignment.load(FILES_DIRECTORY / "alignment_v1.yaml")
    expected = [[7.600005, 0.09999, 24.5], [-0.079995, 7.79999, 14.5], [1e-5, -2e-5, 1]]
    np.testing.assert_allclose(alignment.get_matrix((1280, 960), (160, 120)), expected)
    assert alignment.undistorted is False


@pytest.mark.parametrize("name", ["parameters_default", "parameters_custom"])
def test_parameter_file_values_are_preserved(name):
    path = FILES_DIRECTORY / f"{name}.yaml"
    expected = yaml.safe_load(path.read_bytes())["/**"]["ros__parameters"]
    assert_contains_values(msgspec.to_builtins(load_parameters(path)), expected)


@pytest.mark.parametrize("name", ["finetune", "lite", "paper", "paper-swin", "released"])
def test_recipe_values_are_preserved(name):
    from rasod_ros.training.recipe import load_recipe

    path = FILES_DIRECTORY / "recipes" / f"{name}.yaml"
    expected = yaml.safe_load(path.read_bytes())
    # Loading replaces `preset` with the fields of that preset.
    del expected["network"]["preset"]
    recipe = load_recipe(str(path), data=() if expected.get("data") else ["dataset"])
    assert_contains_values(msgspec.to_builtins(recipe), expected)
