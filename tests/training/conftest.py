import pytest

from rasod_ros.data.synthetic import SyntheticScene
from tests.helpers.images import write_dataset


@pytest.fixture(scope="session")
def datasets_directory(tmp_path_factory):
    """Return a directory with the small datasets `pairs`, `rgb-only` and `unlabeled`."""
    root = tmp_path_factory.mktemp("datasets")
    scene = SyntheticScene((160, 120), inject_failures=False)
    frames = [scene[index] for index in range(20, 260, 12)]
    write_dataset(root / "pairs", frames)
    write_dataset(root / "rgb-only", frames[:5], ("RGB", None, "GT"))
    write_dataset(root / "unlabeled", frames[:3], ("RGB", "T", None))
    return root
