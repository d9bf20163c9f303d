import shlex
import subprocess
import sys

import pytest

from rasod_ros.errors import MissingExtraError, require_modules
from tests.helpers.paths import REPOSITORY_ROOT


def test_install_hint_names_pip_of_running_interpreter(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/opt/robot env/bin/python")
    with pytest.raises(MissingExtraError, match="training needs missing_module") as error:
        require_modules("json", "missing_module", extra="train", purpose="training")
    command = shlex.split(str(error.value).partition("run: ")[2])
    assert command == ["/opt/robot env/bin/python", "-m", "pip", "install", ".[train]"]


def test_modules_used_by_launch_files_import_without_site_packages():
    code = "import rasod_ros.errors, rasod_ros.utils.files, rasod_ros.utils.resources"
    process = subprocess.run(
        [sys.executable, "-E", "-S", "-c", code], cwd=REPOSITORY_ROOT, capture_output=True
    )
    assert process.returncode == 0, process.stderr
