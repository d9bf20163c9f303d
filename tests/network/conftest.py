import runpy

import numpy as np
import pytest


@pytest.fixture(scope="session")
def reference_tensors(reference_directory):
    """Return the inputs and outputs of the authors' implementation with the seeded checkpoint."""
    return np.load(reference_directory / "released-model/expected.npz")


@pytest.fixture(scope="session")
def released_checkpoint_path(reference_directory, tmp_path_factory):
    """Return a seeded checkpoint with the authors' keys and the prefix that DataParallel adds."""
    torch = pytest.importorskip("torch")
    script = runpy.run_path(str(reference_directory / "released-model/make_checkpoint.py"))
    state_dict = script["seeded_state"]()
    path = tmp_path_factory.mktemp("released") / "RASOD_best.pth"
    torch.save({f"module.{key}": tensor for key, tensor in state_dict.items()}, path)
    return path
