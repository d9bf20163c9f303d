import pytest

torch = pytest.importorskip("torch")

from rasod_ros.network.auto_gain import normalize_exposure


def test_normalization_removes_gain_and_reports_it_as_exposure():
    bright_image = 255 * torch.rand(1, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    images, exposure = normalize_exposure(torch.cat([bright_image, bright_image / 8]))
    assert (images[0] - images[1]).abs().mean() < 3
    assert (exposure[1] < exposure[0] - 1).all()


@pytest.mark.parametrize("pixel_value", [0.0, 255.0])
def test_uniform_image_remains_uniform_with_finite_exposure(pixel_value):
    image, exposure = normalize_exposure(torch.full((1, 1, 32, 32), pixel_value))
    assert image.min() == image.max()
    assert exposure.isfinite().all()
