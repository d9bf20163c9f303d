import pytest

torch = pytest.importorskip("torch")

from rasod_ros.network.backbone import Backbone, replace_gelu_with_hard_swish


def test_hard_swish_approximates_gelu():
    torch.manual_seed(0)
    backbone = Backbone("convnext_atto", pretrained=False)
    mlp, x = backbone.stages[0].blocks[0].mlp, 8 * torch.randn(1, 40, 8, 8)
    gelu_output = mlp(x)
    replace_gelu_with_hard_swish(backbone)
    assert 0 < (mlp(x) - gelu_output).std() < 0.1 * gelu_output.std()
