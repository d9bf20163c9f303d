import copy

import pytest
from msgspec.structs import replace

torch = pytest.importorskip("torch")

from torch import nn

from rasod_ros.network.blocks import PyramidBlock
from rasod_ros.network.config import PRESETS
from rasod_ros.network.encoder import PerModality
from rasod_ros.network.export import InferenceWrapper
from rasod_ros.network.optimization import passes
from rasod_ros.network.released_encoder import RoutedConv
from rasod_ros.network.seeded import make_seeded_network

SMALL_ARCHITECTURE = replace(PRESETS["paper"], backbone="resnet10t", width=16)


def run_inference(network):
    generator = torch.Generator().manual_seed(1)
    rgb, thermal = (
        torch.randint(256, (1, 64, 64, channels), generator=generator, dtype=torch.uint8)
        for channels in (3, 1)
    )
    with torch.no_grad():
        return InferenceWrapper(network)(rgb, thermal)


def count_modules(network, module_type):
    return sum(isinstance(module, module_type) for module in network.modules())


def count_unaligned_convs(network):
    modules = network.encoder.backbone.stages[:3].modules()
    return sum(module.out_channels % 8 > 0 for module in modules if isinstance(module, nn.Conv2d))


def count_ceil_mode_layers(network):
    return sum(getattr(module, "ceil_mode", False) for module in network.modules())


def test_each_pass_removes_its_target_modules_and_preserves_outputs():
    network = make_seeded_network(PRESETS["released"])
    expected = run_inference(network)
    counters_by_pass = {
        passes.fold_batch_norm: lambda: count_modules(network, nn.BatchNorm2d),
        passes.fold_constant_routing: lambda: count_modules(network, RoutedConv),
        passes.merge_parallel_convolutions: lambda: count_modules(network, PyramidBlock),
        passes.align_channels: lambda: count_unaligned_convs(network),
        passes.disable_ceil_mode: lambda: count_ceil_mode_layers(network),
    }
    for apply_pass, count_targets in counters_by_pass.items():
        assert count_targets() > 0
        with torch.no_grad():
            apply_pass(network)
        assert count_targets() == 0
        torch.testing.assert_close(run_inference(network), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "architecture",
    [
        PRESETS["lite"],
        SMALL_ARCHITECTURE,
        replace(SMALL_ARCHITECTURE, experts=1),
        replace(SMALL_ARCHITECTURE, adapters=False),
    ],
    ids=["lite", "paper", "one expert", "no adapters"],
)
def test_batch_modalities_preserves_outputs(architecture):
    network = make_seeded_network(architecture)
    expected = run_inference(network)
    with torch.no_grad():
        passes.batch_modalities(network)
    assert count_modules(network, PerModality) == 0
    torch.testing.assert_close(run_inference(network), expected, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("overrides", [{"experts": 0}, {"competition": "mdam"}], ids=str)
def test_fuse_network_does_not_modify_its_argument(overrides):
    network = make_seeded_network(replace(SMALL_ARCHITECTURE, **overrides))
    original_state_dict = copy.deepcopy(network.state_dict())
    fused_network = passes.fuse_network(network)
    torch.testing.assert_close(network.state_dict(), original_state_dict, atol=0, rtol=0)
    assert count_modules(fused_network, nn.BatchNorm2d) == 0
    expected = run_inference(network)
    torch.testing.assert_close(run_inference(fused_network), expected, atol=1e-3, rtol=1e-4)
