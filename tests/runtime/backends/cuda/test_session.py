import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("cuda.bindings")

from rasod_ros.runtime.backends.cuda.resize import KERNEL_SOURCE

DRIVER_SOURCE_PATH = Path(__file__).with_name("host_driver.cpp")
CASES_PATH = Path(__file__).parents[2] / "cuda_cases.py"


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_cuda_cases_pass_on_an_emulated_driver(tmp_path):
    (tmp_path / "kernel.h").write_text(KERNEL_SOURCE)
    options = ["-O1", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-I.", "-olibcuda.so.1"]
    subprocess.run(["c++", *options, DRIVER_SOURCE_PATH, "-ldl"], cwd=tmp_path, check=True)
    library_path = os.pathsep.join(filter(None, (str(tmp_path), os.getenv("LD_LIBRARY_PATH"))))
    process = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-pno:cacheprovider", CASES_PATH],
        env=os.environ | {"LD_LIBRARY_PATH": library_path},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout[-6000:] + process.stderr[-2000:]
