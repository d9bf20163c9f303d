import numpy as np
import pytest

from rasod_ros.evaluation.measures import compute_measures, compute_s_measure

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def compute_reference_measures(saliency, mask):
    library = pytest.importorskip("py_sod_metrics", reason="it does not install on Python 3.14")
    results = {}
    for name in ("Smeasure", "Fmeasure", "WeightedFmeasure", "Emeasure", "MAE"):
        metric = getattr(library, name)()
        metric.step(saliency, mask, normalize=False)
        results |= metric.get_results()
    return {
        "s_measure": results["sm"],
        "f_weighted": results["wfm"],
        "mae": results["mae"],
        "f_curve": results["fm"]["curve"],
        "e_curve": results["em"]["curve"],
        "f_adaptive": results["fm"]["adp"],
        "e_adaptive": results["em"]["adp"],
    }


@pytest.mark.parametrize(
    "region",
    [np.s_[5:14, 8:30], np.s_[::3, ::4], np.s_[0, 0], np.s_[9, 9], np.s_[:0], np.s_[:]],
    ids=["box", "grid", "corner_pixel", "inner_pixel", "empty", "full"],
)
def test_measures_equal_pysodmetrics(region):
    mask = np.zeros((24, 32), bool)
    mask[region] = True
    noise = np.random.default_rng(0).integers(0, 256, mask.shape) / 255
    uniform_maps = [np.full(mask.shape, value) for value in (0.0, 0.4, 1.0)]
    for saliency in (noise, 0.7 * mask + 0.3 * noise, 1.0 * mask, 1.0 - mask, *uniform_maps):
        actual = compute_measures(saliency, mask)
        for name, expected in compute_reference_measures(saliency, mask).items():
            assert actual[name] == pytest.approx(expected, abs=1e-12), name


def test_s_measure_is_defined_when_the_centroid_is_in_the_last_row():
    mask = np.zeros((24, 32), bool)
    mask[-1, 4:20] = True
    assert compute_s_measure(1.0 * mask, mask) == pytest.approx(1)
