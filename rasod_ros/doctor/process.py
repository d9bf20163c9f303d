"""Run checks in subprocesses, so that a crash or a hang affects one check only."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from rasod_ros.doctor.result import CheckResult, CheckState

_TIMEOUT_SECONDS = 180
# Exposes rasod_ros alone: its parent directory may hold packages that the interpreter lacks.
_BOOTSTRAP_CODE = (
    "import importlib.util as util, runpy, sys; sys.path = [*filter(None, sys.path)]; "
    "spec = util.spec_from_file_location('rasod_ros', sys.argv.pop()); "
    "sys.modules['rasod_ros'] = util.module_from_spec(spec); "
    "runpy.run_module('rasod_ros.doctor')"
)


def run_check(check_name: str, interpreter: Sequence[str] = (sys.executable,)) -> CheckResult:
    """Run `CHECKS[check_name]` in a new `interpreter` process. A crash or timeout is BROKEN."""
    package_path = Path(__file__).parents[1] / "__init__.py"
    try:
        process = run_process([*interpreter, "-c", _BOOTSTRAP_CODE, check_name, str(package_path)])
    except subprocess.TimeoutExpired:
        return CheckResult(CheckState.BROKEN, f"the check timed out after {_TIMEOUT_SECONDS} s")
    try:
        state, message, fix_hint = json.loads(process.stdout.splitlines()[-1])
        return CheckResult(CheckState(state), message, fix_hint)
    except (IndexError, TypeError, ValueError):
        last_line = process.stderr.strip().rpartition("\n")[2]
        message = f"the check crashed with status {process.returncode}. {last_line}"
        return CheckResult(CheckState.BROKEN, message.strip())


def run_process(command: Sequence[str]) -> subprocess.CompletedProcess[str]:
    """Run `command` and capture its output. Raises `subprocess.TimeoutExpired` if it hangs."""
    return subprocess.run(
        command, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT_SECONDS
    )
