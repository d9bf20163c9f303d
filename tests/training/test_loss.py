import pytest

torch = pytest.importorskip("torch")

from torch.nn import functional

from rasod_ros.network.decoder import Streams
from rasod_ros.network.exchange import Gates
from rasod_ros.network.rasod import Prediction
from rasod_ros.training.consistency import append_perturbed_copies, compute_consistency_loss
from rasod_ros.training.loss import compute_losses
from rasod_ros.training.recipe import LossSettings
from rasod_ros.training.samples import TrainingSample


def compute_random_losses(settings, *, has_mask=(True, True), severities=(0.0, 0.0)):
    torch.manual_seed(0)
    streams = Streams(*torch.randn(3, 2, 1, 32, 32, requires_grad=True))
    gates = Gates(*(torch.zeros(2, 1, 32, 32, requires_grad=True) for _ in range(2)))
    mask = (torch.rand(2, 1, 32, 32) > 0.7).float()
    severity = torch.tensor(severities).view(1, 2, 1, 1).expand(2, 2, 32, 32)
    batch = TrainingSample(None, None, 255 * mask, torch.tensor(has_mask), severity)
    prediction = Prediction(streams, [gates], mask, None)
    return compute_losses(prediction, batch, settings, lambda x, _: x), streams, gates, mask


def test_the_default_loss_is_equation_14():
    losses, streams, _, mask = compute_random_losses(LossSettings())
    expected = 0
    for logits in streams:
        intersection = (logits.sigmoid() * mask).sum((2, 3))
        union = (logits.sigmoid() + mask).sum((2, 3)) - intersection
        expected += functional.binary_cross_entropy_with_logits(logits, mask)
        expected += (1 - intersection / union).mean()
    assert list(losses) == ["streams"]
    assert losses["streams"].item() == pytest.approx(expected.item(), rel=2e-3)


def test_a_frame_without_a_mask_has_no_saliency_gradient():
    losses, streams, _, _ = compute_random_losses(LossSettings(sum=1.0), has_mask=(True, False))
    (gradient,) = torch.autograd.grad(sum(losses.values()), streams.fusion)
    assert gradient[0].any() and not gradient[1].any()


def test_the_gate_loss_raises_only_the_degraded_cameras_gate():
    losses, _, gates, _ = compute_random_losses(LossSettings(gates=1.0), severities=(1.0, 0.0))
    rgb_gradient, thermal_gradient = torch.autograd.grad(losses["gates"], gates)
    assert (rgb_gradient < 0).all() and (thermal_gradient > 0).all()


@pytest.mark.parametrize("step", range(3))
def test_the_consistency_loss_is_zero_only_for_shift_equivariant_outputs(step):
    torch.manual_seed(0)
    mask = (torch.rand(2, 1, 32, 32) > 0.5) * 255
    rgb = mask.permute(0, 2, 3, 1).repeat(1, 1, 1, 3).byte()
    batch = TrainingSample(rgb, rgb[..., :1] * 0, mask, torch.ones(2).bool(), torch.zeros(2, 2))
    extended = append_perturbed_copies(batch, step)
    assert torch.equal(extended.rgb[..., 0] > 127, extended.mask[:, 0] > 127)
    assert len(extended.rgb) == 3 and not extended.thermal.any()
    logits = extended.mask - 127.0
    assert compute_consistency_loss(logits, 2, step) == 0
    assert compute_consistency_loss(logits[[0, 1, 0]], 2, step) > 0.5
