"""Write config/rasod.yaml and the table in docs/node.md from `rasod_ros.parameters`.

Run `make parameters` after changing a parameter. The launch arguments follow config/rasod.yaml.
"""

import json
import re
import textwrap
from pathlib import Path

import msgspec
import yaml

from rasod_ros.parameters import PARAMETER_SPECS, Parameters

_REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
_DEFAULTS = msgspec.to_builtins(Parameters())
_YAML_HEADER = """\
# Every parameter of the node, at its default. Copy this file and pass it as params_file.
# Those marked (live) can change while the node runs. `make parameters` generates this file.
/**:
  ros__parameters:
"""
_TABLE_ROWS = re.compile(r"(^## Parameters\n.*?^\| ?-[^\n]*\n)(?:\|[^\n]*\n)*", re.M | re.S)


def render_files() -> dict[Path, str]:
    """Return the up-to-date content of each generated file."""
    manual_path = _REPOSITORY_ROOT / "docs/node.md"
    rows = "".join(map(_format_table_row, PARAMETER_SPECS))
    manual, table_count = _TABLE_ROWS.subn(
        lambda match: match[1] + rows, manual_path.read_text(encoding="utf-8")
    )
    if table_count != 1:
        raise ValueError(f"{manual_path} must have one table under '## Parameters'")
    parameter_file = _YAML_HEADER + "".join(map(_format_yaml_entry, PARAMETER_SPECS))
    return {_REPOSITORY_ROOT / "config/rasod.yaml": parameter_file, manual_path: manual}


def _format_yaml_entry(name: str) -> str:
    spec = PARAMETER_SPECS[name]
    comment = spec.description
    if spec.choices:
        comment += f" One of: {', '.join(spec.choices)}."
    if spec.dynamic:
        comment += " (live)"
    lines = [f"# {line}\n" for line in textwrap.wrap(comment, 94, break_on_hyphens=False)]
    return textwrap.indent("".join(lines) + yaml.safe_dump({name: _DEFAULTS[name]}), "    ")


def _format_table_row(name: str) -> str:
    spec = PARAMETER_SPECS[name]
    allowed_values = ", ".join(f"`{choice}`" for choice in spec.choices)
    if spec.limits:
        allowed_values = "{:g} to {:g}".format(*spec.limits)
    default, dynamic = json.dumps(_DEFAULTS[name]), "yes" if spec.dynamic else ""
    return f"| `{name}` | `{default}` | {allowed_values} | {dynamic} | {spec.description} |\n"


if __name__ == "__main__":
    for path, content in render_files().items():
        path.write_text(content, encoding="utf-8")
