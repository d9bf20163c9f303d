import numpy as np
import pytest
from msgspec.structs import replace

torch = pytest.importorskip("torch")

from rasod_ros import Detector
from rasod_ros.errors import ModelError, SettingsError
from rasod_ros.imaging.resizing import Preprocessing
from rasod_ros.network.checkpoint import Checkpoint
from rasod_ros.network.config import PRESETS
from rasod_ros.network.metadata import ModelInfo
from rasod_ros.network.rasod import RaSod
from rasod_ros.utils.resources import get_resource_path

# The ablations use the paper's decoder with a small backbone, to reduce the test time.
SMALL_ARCHITECTURE = replace(PRESETS["paper"], backbone="resnet10t", width=16)
VARIANTS = {
    "lite": PRESETS["lite"],
    "paper": replace(PRESETS["paper"], width=16),
    "released": replace(PRESETS["released"], width=16),
    "paper-swin": replace(PRESETS["paper-swin"], backbone="swin_tiny_patch4_window7_224", width=16),
    "B0": replace(SMALL_ARCHITECTURE, experts=0, adapters=False),
    "B1": replace(SMALL_ARCHITECTURE, experts=0),
    "B2": replace(SMALL_ARCHITECTURE, adapters=False),
    **{f"K={count}": replace(SMALL_ARCHITECTURE, experts=count) for count in (1, 2, 4, 5)},
    "no UGDD": replace(SMALL_ARCHITECTURE, exchange="none"),
    "no uncertainty": replace(SMALL_ARCHITECTURE, exchange="plain"),
    "MDAM": replace(SMALL_ARCHITECTURE, competition="mdam"),
}


def make_random_batch():
    torch.manual_seed(0)
    return 255 * torch.rand(2, 3, 64, 64), 255 * torch.rand(2, 1, 64, 64)


@pytest.mark.parametrize("architecture", VARIANTS.values(), ids=VARIANTS)
def test_variant_backpropagates_saves_and_exports(architecture, tmp_path, source_frame):
    batch = make_random_batch()
    network = RaSod(architecture)
    prediction = network(*batch)
    output_size = 32 if architecture.detail_head else 16
    assert prediction.logits.shape == (2, 1, output_size, output_size)
    error_loss = 0 if prediction.error is None else prediction.error.mean()
    (prediction.logits.mean() + error_loss).backward()
    # DistributedDataParallel fails if a trainable parameter receives no gradient.
    unused_parameters = [
        name
        for name, parameter in network.named_parameters()
        if parameter.requires_grad and parameter.grad is None
    ]
    assert unused_parameters == []

    path = tmp_path / "model.safetensors"
    Checkpoint(network, ModelInfo(architecture, Preprocessing(size=64))).save(path)
    actual = Detector(path, "openvino", "fp32")(source_frame.rgb, source_frame.thermal)
    expected = Detector(path, "torch", "fp32")(source_frame.rgb, source_frame.thermal)
    assert np.abs(actual.saliency - expected.saliency).max() < 1e-3
    assert np.abs(actual.modality_weight - expected.modality_weight).max() < 1e-3


def test_bundled_model_routing_depends_on_input(source_frame):
    network = Checkpoint.load(get_resource_path("models/lite.safetensors")).network
    routing_weights = []
    for modulation in network.encoder.modulations:
        modulation.bank.router.register_forward_hook(
            lambda _module, _inputs, logits: routing_weights.append(logits.softmax(1))
        )
    resize_image = Preprocessing(size=96).resize_image
    rgb, thermal = (
        torch.from_numpy(np.atleast_3d(resize_image(image))).permute(2, 0, 1).float()
        for image in (source_frame.rgb, source_frame.thermal)
    )
    network(torch.stack([rgb, rgb * 0]), torch.stack([thermal, thermal]))
    assert max((weights[0] - weights[1]).abs().max() for weights in routing_weights) > 0.02
    assert all(torch.allclose(weights[2], weights[3], atol=1e-5) for weights in routing_weights)


def test_training_step_does_not_modify_frozen_backbone():
    network = RaSod(SMALL_ARCHITECTURE).train()
    initial_state = {key: tensor.clone() for key, tensor in network.state_dict().items()}
    network(*make_random_batch()).logits.mean().backward()
    torch.optim.SGD(network.parameters(), lr=0.1).step()
    modified_keys = [
        key
        for key, tensor in network.state_dict().items()
        if not torch.equal(tensor, initial_state[key])
    ]
    assert not [key for key in modified_keys if key.startswith("encoder.backbone")]
    assert [key for key in modified_keys if key.startswith("encoder.modulations")]


@pytest.mark.parametrize(
    ("overrides", "error_type", "expected_message"),
    [
        ({"backbone": "resnet_19"}, ModelError, "no backbone named resnet_19"),
        ({"backbone": "mobilenetv3_small_050"}, ModelError, "lacks four stages"),
        ({"structure": "released"}, SettingsError, "needs a Res2Net.*backbone=resnet10t"),
    ],
)
def test_invalid_architecture_raises_error(overrides, error_type, expected_message):
    with pytest.raises(error_type, match=expected_message):
        RaSod(replace(SMALL_ARCHITECTURE, **overrides))
