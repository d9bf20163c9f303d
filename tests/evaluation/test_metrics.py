import cv2
import numpy as np
import pytest

from rasod_ros.evaluation.map_evaluation import evaluate_map_files
from rasod_ros.evaluation.metrics import FrameScorer, compute_auroc, compute_metrics
from tests.helpers.bags import SCENE
from tests.helpers.images import write_image

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def sample_directory(tmp_path):
    """Write low-contrast maps of another size, and soft-edged, empty and full masks."""
    masks = [cv2.blur(SCENE[index].mask * np.uint8(255), (3, 3)) for index in (0, 90, 200)]
    masks += [np.zeros_like(masks[0]), np.full_like(masks[0], 255)]
    for index, mask in enumerate(masks):
        saliency = cv2.GaussianBlur(SCENE[90 * index + 4].thermal, (0, 0), 1 + index) // 2
        write_image(tmp_path / "maps" / f"{index}.png", cv2.resize(saliency, (96, 96)))
        write_image(tmp_path / "GT" / f"{index}.png", mask)
    return tmp_path


def compute_reference_metrics(sample_directory):
    """Accumulate all images with PySODMetrics, as its documentation describes."""
    library = pytest.importorskip("py_sod_metrics", reason="it does not install on Python 3.14")
    class_names = ("Smeasure", "Fmeasure", "WeightedFmeasure", "Emeasure", "MAE")
    metrics = [getattr(library, class_name)() for class_name in class_names]
    for path in (sample_directory / "GT").iterdir():
        mask = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        saliency = cv2.imread(str(sample_directory / "maps" / path.name), cv2.IMREAD_GRAYSCALE)
        for metric in metrics:
            metric.step(cv2.resize(saliency, mask.shape[::-1]), mask)
    results = {key: value for metric in metrics for key, value in metric.get_results().items()}
    return {
        "s_measure": results["sm"],
        "f_mean": results["fm"]["curve"].mean(),
        "f_adaptive": results["fm"]["adp"],
        "f_max": results["fm"]["curve"].max(),
        "f_weighted": results["wfm"],
        "e_mean": results["em"]["curve"].mean(),
        "e_adaptive": results["em"]["adp"],
        "mae": results["mae"],
    }


@pytest.mark.parametrize("frame_count", [0, 1000], ids=["in_process", "worker_processes"])
def test_metrics_equal_pysodmetrics_under_the_published_protocol(sample_directory, frame_count):
    expected = compute_reference_metrics(sample_directory)
    with FrameScorer() as scorer:
        scorer.reserve_workers(frame_count)
        result = evaluate_map_files(
            "dataset", sample_directory / "GT", sample_directory / "maps", scorer
        )
    assert result.metrics == pytest.approx(expected, abs=1e-9)


def test_low_contrast_map_has_zero_error_only_when_stretched():
    mask = SCENE[0].mask
    saliency = mask * np.float32(0.2)
    assert compute_metrics(saliency, mask, stretch=True).compute_means()["mae"] == 0
    unstretched_mae = compute_metrics(saliency, mask, stretch=False).compute_means()["mae"]
    assert unstretched_mae == pytest.approx(0.8 * mask.mean())


def test_histogram_auroc_equals_sample_auroc():
    sklearn_metrics = pytest.importorskip("sklearn.metrics", reason="needs scikit-learn")
    rng = np.random.default_rng(0)
    negatives, positives = rng.integers(0, 8, 200), rng.integers(3, 12, 50)
    expected = sklearn_metrics.roc_auc_score([0] * 200 + [1] * 50, [*negatives, *positives])
    histograms = (np.bincount(scores, minlength=12) for scores in (negatives, positives))
    assert compute_auroc(*histograms) == pytest.approx(expected)
