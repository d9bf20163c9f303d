"""Build and install a bundle of a small project with real uv and pip, from local wheels only."""

import json
import os
import random
import shutil
import subprocess
import sys
import venv
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import pytest

from tools.bundle.environment import Installation
from tools.bundle.gpu_check import GPU_TESTS, run_steps

pytest.importorskip("uv", reason="needs the `test` extra")

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
SETUP_SCRIPT = """
from setuptools import setup

setup(
    name="sample",
    version="1",
    py_modules=["sample"],
    install_requires=["bundled", "preinstalled"],
    extras_require={"gpu": "arm_only; platform_machine == 'aarch64' and python_version == '3.13'"},
)
"""


def write_wheel(directory, name, *, version="1", files=None, requirement=None, tag="py3-none-any"):
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    metadata_files = {
        "METADATA": metadata + (f"Requires-Dist: {requirement}\n" if requirement else ""),
        "WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        "RECORD": "",
    }
    members = {f"{name}-{version}.dist-info/{key}": text for key, text in metadata_files.items()}
    path = directory / f"{name}-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for member_name, content in (members | (files or {f"{name}.py": ""})).items():
            wheel.writestr(member_name, content)
    return path


def repack_distribution(directory, name):
    installed = distribution(name)
    files = {
        str(path): path.read_binary()
        for path in installed.files
        if path.suffix not in (".pyc", ".exe") and path.parts[0] != ".."
    }
    write_wheel(directory, name, version=installed.version, files=files)


def run_python(python, *arguments, cwd=REPOSITORY_ROOT, **variables):
    environment = {**os.environ, "PYTHONPATH": "", **variables}
    return subprocess.run(
        [python, *arguments], cwd=cwd, env=environment, capture_output=True, text=True
    )


def run_builder(workspace, output_directory, *arguments):
    index_directory = str(workspace / "index")
    result = run_python(
        *(sys.executable, "-m", "tools.bundle.build", output_directory, *arguments),
        *("--source", workspace / "source", "--extras=gpu", "--part-size-mib=1", "--xz-preset=0"),
        XDG_CACHE_HOME=str(workspace / "cache"),
        PIP_CONFIG_FILE=os.devnull,
        PIP_FIND_LINKS=index_directory,
        PIP_NO_INDEX="1",
        UV_FIND_LINKS=index_directory,
        UV_OFFLINE="1",
    )
    assert result.returncode == 0, result.stderr


def run_installer(python, bundle_directory, *arguments):
    return run_python(
        python, "install.pyz", *arguments, cwd=bundle_directory, CUDA_VISIBLE_DEVICES=""
    )


def assert_error(result, *phrases):
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert all(phrase in line for phrase in phrases), line


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """A wheel index, a checkout, its bundle, and a venv that has only the excluded package."""
    root = tmp_path_factory.mktemp("bundle")
    index_directory, source_directory = root / "index", root / "source"
    index_directory.mkdir()
    for name in ("pip", "setuptools"):
        repack_distribution(index_directory, name)
    write_wheel(index_directory, "bundled")
    write_wheel(index_directory, "transitive")
    write_wheel(index_directory, "arm_only", tag="cp313-cp313-manylinux2014_aarch64")
    preinstalled_path = write_wheel(index_directory, "preinstalled", requirement="transitive")

    subprocess.run(["git", "init", "--quiet", source_directory], check=True)
    (source_directory / "setup.py").write_text(SETUP_SCRIPT)
    (source_directory / "pyproject.toml").write_text('[build-system]\nrequires = ["setuptools"]\n')
    (source_directory / "sample.py").write_text("import bundled, preinstalled\n")
    (source_directory / "weights.bin").write_bytes(random.Random(0).randbytes(1_500_000))
    (source_directory / ".gitignore").write_text("ignored.txt\n")
    (source_directory / "ignored.txt").touch()
    run_builder(root, root / "bundle", "--exclude=preinstalled")

    venv.create(root / "parent", symlinks=True)
    shutil.unpack_archive(preinstalled_path, next(root.glob("parent/lib/*/site-packages")), "zip")
    return root


@pytest.fixture
def parent_python(workspace):
    return workspace / "parent/bin/python"


@pytest.fixture
def bundle_directory(workspace, tmp_path):
    return shutil.copytree(workspace / "bundle", tmp_path / "bundle with spaces")


def test_installation_inherits_excluded_packages_and_updates_without_wheels(
    workspace, bundle_directory, parent_python
):
    assert max(path.stat().st_size for path in bundle_directory.iterdir()) == 1 << 20
    result = run_installer(parent_python, bundle_directory, "--install-only")
    assert (result.returncode, result.stderr) == (0, "")
    installation = Installation(bundle_directory / "rasod")
    script = "import sample as s; print(s.bundled.__file__, s.preinstalled.__file__, sep='\\n')"
    module_paths = run_python(installation.python, "-c", script).stdout.splitlines()
    assert Path(module_paths[0]).is_relative_to(installation.root)
    assert Path(module_paths[1]).is_relative_to(workspace / "parent")
    assert not (installation.project_directory / "ignored.txt").exists()

    user_file = installation.project_directory.resolve() / "checkpoint.bin"
    user_file.touch()
    (workspace / "source/sample.py").write_text("print('updated')\n")
    run_builder(workspace, bundle_directory, "--project-only")
    (bundle_directory / "wheels.001").unlink()
    assert_error(run_installer(parent_python, bundle_directory), "driver")
    assert "driver" in (installation.root / "report/report.md").read_text()
    assert run_python(installation.python, "-c", "import sample").stdout == "updated\n"
    assert user_file.exists()

    report_path = installation.root / "report/steps.md"
    assert run_steps(installation, {"first": ["absent"], "second": ["sample"]}, report_path) == [
        "first"
    ]
    expected_phrases = ("first: failed", "No module named absent", "second: passed", "updated")
    assert all(phrase in report_path.read_text() for phrase in expected_phrases)


def test_wheels_are_resolved_for_the_target_not_the_host(workspace, tmp_path):
    arguments = ("--architecture=aarch64", "--python-version=3.13", "--exclude=preinstalled")
    run_builder(workspace, tmp_path, *arguments)
    manifest = json.loads((tmp_path / "wheels.json").read_text())
    assert manifest["metadata"]["pins"] == ["arm-only==1", "bundled==1"]


def test_all_missing_and_corrupt_parts_are_reported_before_installation(
    bundle_directory, parent_python
):
    (bundle_directory / "wheels.001").unlink()
    os.truncate(bundle_directory / "project.002", 100)
    result = run_installer(parent_python, bundle_directory)
    assert_error(result, "wheels.001 is missing", "project.002 is corrupt")
    assert not (bundle_directory / "rasod").exists()
    os.truncate(bundle_directory / "project.json", 10)
    assert_error(run_installer(parent_python, bundle_directory), "project.json is corrupt")


@pytest.mark.parametrize(
    ("field", "value", "expected_phrase"),
    [
        ("python_version", "3.99", "for Python 3.99"),
        ("architecture", "riscv64", "for riscv64"),
        ("glibc_minor", 99, "for glibc 2.99"),
    ],
)
def test_target_mismatch_is_rejected(
    bundle_directory, parent_python, field, value, expected_phrase
):
    path = bundle_directory / "wheels.json"
    manifest = json.loads(path.read_text())
    manifest["metadata"]["target"][field] = value
    path.write_text(json.dumps(manifest))
    assert_error(run_installer(parent_python, bundle_directory), expected_phrase)


def test_interpreter_without_an_excluded_package_is_rejected(bundle_directory):
    assert_error(run_installer(sys.executable, bundle_directory), "excludes preinstalled")


def test_destination_with_user_files_is_rejected(bundle_directory, parent_python, tmp_path):
    result = run_installer(parent_python, bundle_directory, "--destination", tmp_path)
    assert_error(result, "is not empty")


def test_default_gpu_test_files_exist():
    assert [name for name in GPU_TESTS if not (REPOSITORY_ROOT / name).is_file()] == []
