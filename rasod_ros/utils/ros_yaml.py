"""ROS parameter files, read by the rules of rcl_yaml_param_parser without importing ROS.

They differ from plain YAML: repeated headings are merged, and scalars have the types of C.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from rasod_ros.errors import SettingsError
from rasod_ros.utils.schema import read_yaml

logger = logging.getLogger(__name__)

Sections = dict[str, dict[str, Any]]
"""The parameter values under each node heading, in order of first appearance."""

_PARAMETERS_KEY = "ros__parameters"
_BOOLEANS = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER_PATTERN = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[0-7]*|[1-9][0-9]*)")
# If a parameter is repeated with two of these types, ROS keeps the value of the earlier type.
_TYPE_PRECEDENCE = (bool, int, float, str, list)


def read_parameter_sections(paths: Sequence[Path], *, log_repetitions: bool = True) -> Sections:
    """Merge the files at `paths`; a later value of a parameter replaces an earlier one.

    `log_repetitions` warns of a parameter that one file sets to two values.
    Raises `SettingsError` for a file that ROS rejects, or a repetition that ROS would ignore.
    """
    sections: Sections = {}
    for path in paths:
        file_keys = set()
        for heading, name, value in _iter_assignments(path):
            values = sections.setdefault(heading, {})
            previous = values.get(name, value)
            if _TYPE_PRECEDENCE.index(type(previous)) < _TYPE_PRECEDENCE.index(type(value)):
                raise SettingsError(
                    f"{path} sets {name} to {value!r}, which ROS ignores after {previous!r} "
                    "because the types differ; write both with one type, or remove one"
                )
            if log_repetitions and (heading, name) in file_keys and previous != value:
                logger.warning("%s repeats %s; %r replaces %r", path, name, value, previous)
            file_keys.add((heading, name))
            values[name] = value
    return sections


def matches_node(heading: str, node_name: str) -> bool:
    """Return whether `heading`, which may contain `*` and `**`, selects the full `node_name`."""
    wildcards = {"*": r"/\w+", "**": r"(/\w+)*"}
    tokens = heading.removeprefix("/").split("/")
    pattern = "".join(wildcards.get(token, f"/{re.escape(token)}") for token in tokens)
    return re.fullmatch(pattern, node_name) is not None


def _iter_assignments(path: Path) -> Iterator[tuple[str, str, Any]]:
    visited_ids: set[int] = set()

    def iter_leaves(node: yaml.Node, keys: list[str]) -> Iterator[tuple[list[str], yaml.Node]]:
        if id(node) in visited_ids:
            raise SettingsError(f"{path} uses a YAML alias, which ROS rejects; repeat the value")
        visited_ids.add(id(node))
        if not isinstance(node, yaml.MappingNode):
            yield keys, node
            return
        for key_node, value_node in node.value:
            yield from iter_leaves(value_node, [*keys, str(key_node.value)])

    for document in read_yaml(path, lambda content: list(yaml.compose_all(content))):
        for keys, node in iter_leaves(document, []):
            location = f"{path}, line {node.start_mark.line + 1}"
            if _PARAMETERS_KEY not in keys[1:-1]:
                raise SettingsError(
                    f"{location}: no `{_PARAMETERS_KEY}` under a node name contains this value; "
                    "indent it as in config/rasod.yaml"
                )
            index = keys.index(_PARAMETERS_KEY)
            name = ".".join(keys[index + 1 :])
            if isinstance(node, yaml.ScalarNode) and not (node.value or node.style):
                raise SettingsError(f"{location}: {name} has no value; set one or remove the line")
            yield "/".join(keys[:index]).replace("//", "/"), name, _convert_node(node)


def _convert_node(node: yaml.Node) -> Any:
    if not isinstance(node, yaml.ScalarNode):
        return [_convert_node(item) for item in node.value if isinstance(item, yaml.ScalarNode)]
    text = node.value
    if node.style in ("'", '"'):
        return text
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if _INTEGER_PATTERN.fullmatch(text):
        digits = text.lstrip("+-").lower()
        return int(text, 16 if "x" in digits else 8 if digits.startswith("0") else 10)
    if "_" not in text:
        with suppress(ValueError):
            return float(re.sub(r"(?i)\.(inf|nan)$", r"\1", text))
    return text
