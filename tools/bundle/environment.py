"""The installation on the target: a venv, and the project's source installed into it."""

from __future__ import annotations

import lzma
import os
import re
import shutil
import site
import subprocess
import sys
import tempfile
import venv
from dataclasses import dataclass
from pathlib import Path

from .archive import BOOTSTRAP_DIRECTORY, PACKAGES_DIRECTORY, SplitArchive
from .errors import BundleError, run_command

_STATE_DIRECTORY = ".bundle"
# The first disables the library path setup of the ROS wheels in a child process.
_REMOVED_VARIABLE_PREFIXES = ("_ROS_WHEELS_BOOTSTRAP_COMPLETE", "PIP_")


@dataclass(frozen=True)
class Installation:
    """The directory `root`, with `venv`, and `project`, a link to the installed source tree."""

    root: Path

    @property
    def python(self) -> Path:
        """The venv's interpreter."""
        return self.root / "venv" / "bin" / "python"

    @property
    def project_directory(self) -> Path:
        """The symbolic link to the installed source tree."""
        return self.root / "project"

    @property
    def process_environment(self) -> dict[str, str]:
        """The environment variables for a process in the venv; pip's configuration is ignored."""
        variables = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(_REMOVED_VARIABLE_PREFIXES)
        }
        search_path = os.pathsep.join((str(self.python.parent), *os.get_exec_path()))
        return {
            **variables,
            "PATH": search_path,
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_NO_INDEX": "1",
        }

    def check_root(self) -> None:
        """Raise BundleError if `root` holds files that no earlier installation wrote."""
        if self.root.exists() and any(self.root.iterdir()) and not self._state_directory.is_dir():
            raise BundleError(f"--destination {self.root} is not empty; pass a new directory")
        if self.root in Path(sys.prefix).resolve().parents:
            raise BundleError(
                f"{sys.executable} is inside --destination {self.root}; deactivate that venv"
            )

    def has_wheels(self, wheels: SplitArchive) -> bool:
        """Return whether the running interpreter has completely installed `wheels` here."""
        return self.python.exists() and self._read_stamp("wheels") == _format_stamp(wheels)

    def has_project(self, project: SplitArchive) -> bool:
        """Return whether `project` is completely installed."""
        return self.project_directory.exists() and self._read_stamp("project") == project.digest

    def install_wheels(self, wheels: SplitArchive) -> None:
        """Replace the venv with one that holds `wheels` and inherits the interpreter's packages."""
        self._state_directory.mkdir(parents=True, exist_ok=True)
        self._write_stamp("wheels", "")
        self._write_stamp("project", "")
        venv.create(self.root / "venv", clear=True, symlinks=True)
        shutil.rmtree(self._bootstrap_directory, ignore_errors=True)
        with tempfile.TemporaryDirectory(dir=self._state_directory) as temporary_name:
            directory = Path(temporary_name)
            wheels.extract_files(directory)
            for path in list(directory.glob("*/*.xz")):
                with lzma.open(path) as source, path.with_suffix("").open("wb") as output:
                    shutil.copyfileobj(source, output)
                path.unlink()
            (directory / BOOTSTRAP_DIRECTORY).rename(self._bootstrap_directory)
            pip_path = next(self._bootstrap_directory.glob("pip-*.whl"))
            wheel_paths = {path.name: path for path in directory.glob(f"{PACKAGES_DIRECTORY}/*")}
            wheel_paths[pip_path.name] = pip_path
            # pip runs from its own wheel, so the target needs no ensurepip.
            self._run_pip_install(
                [pip_path / "pip"], "--ignore-installed", "--no-compile", *wheel_paths.values()
            )
        self._inherit_site_packages()
        self._write_stamp("wheels", _format_stamp(wheels))

    def install_project(self, project: SplitArchive) -> None:
        """Extract `project` and install it in editable mode.

        Each version has its own directory, so an update deletes no file that a user saved there.
        """
        self._write_stamp("project", "")
        source_directory = self.root / f"project-{project.digest}"
        if not source_directory.exists():
            with tempfile.TemporaryDirectory(dir=self._state_directory) as directory:
                project.extract_files(Path(directory, "source"))
                Path(directory, "source").rename(source_directory)
        self._run_pip_install(
            ["-m", "pip"], "--find-links", self._bootstrap_directory, "--editable", source_directory
        )
        self.project_directory.unlink(missing_ok=True)
        self.project_directory.symlink_to(source_directory.name)
        self._write_stamp("project", project.digest)

    def find_unmet_requirements(self) -> list[str]:
        """Return the lines of `pip check` about packages of the venv, not about inherited ones."""
        installed_names = {
            _normalize_name(path.name.split("-")[0])
            for path in self._site_directory.glob("*.dist-info")
        }
        output = subprocess.run(
            [self.python, "-m", "pip", "check"],
            stdout=subprocess.PIPE,
            text=True,
            env=self.process_environment,
        ).stdout
        return [
            line
            for line in output.splitlines()
            if _normalize_name(line.partition(" ")[0]) in installed_names
        ]

    @property
    def _state_directory(self) -> Path:
        return self.root / _STATE_DIRECTORY

    @property
    def _bootstrap_directory(self) -> Path:
        return self._state_directory / BOOTSTRAP_DIRECTORY

    @property
    def _site_directory(self) -> Path:
        return next(self.root.glob("venv/lib/python*/site-packages"))

    def _read_stamp(self, name: str) -> str:
        path = self._state_directory / name
        return path.read_text() if path.is_file() else ""

    def _write_stamp(self, name: str, value: str) -> None:
        (self._state_directory / name).write_text(value)

    def _run_pip_install(self, pip_command: list[object], *arguments: object) -> None:
        run_command(
            *(self.python, *pip_command, "install", "--quiet", "--no-deps"),
            *arguments,
            failure=f"pip cannot install into {self.root / 'venv'}; see its message above",
            env=self.process_environment,
        )

    def _inherit_site_packages(self) -> None:
        """Append the running interpreter's site directories to the venv's `sys.path`.

        `--system-site-packages` would add the base interpreter's, not those of an enclosing venv.
        """
        candidates = {*site.getsitepackages(), site.getusersitepackages()}
        lines = [
            f"import site; site.addsitedir({directory!a})\n"
            for directory in sys.path
            if directory in candidates
        ]
        # .pth files load in alphabetical order, and the venv's own take precedence.
        (self._site_directory / "zz_inherited.pth").write_text("".join(lines))


def _format_stamp(wheels: SplitArchive) -> str:
    return f"{wheels.digest} {sys.prefix!a}"


def _normalize_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
