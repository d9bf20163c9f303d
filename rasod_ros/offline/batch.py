"""Processing of several sources in one command, where a failed source does not stop the others."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rasod_ros.data.bag.source import BagSource
from rasod_ros.data.factory import list_bags, open_bag, open_source
from rasod_ros.data.source import Source, SourceSelection
from rasod_ros.errors import ModelError, RasodError, SourceError, describe_error
from rasod_ros.parameters import Parameters

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class SourceBatch:
    """The sources of one command. The fields after `paths` are arguments of `open_source`."""

    paths: Sequence[Path]
    """Datasets, bags or directories of bags. Empty if `rgb_path` or `thermal_path` is set."""
    rgb_path: Path | None
    thermal_path: Path | None
    mask_path: Path | None
    selection: SourceSelection
    parameters: Parameters

    def resolve_paths(self) -> dict[str, Path | None]:
        """Return each source's path by a unique name, expanding directories of bags.

        If two names collide, all names are paths relative to the common parent. With no `paths`,
        the result is `{"": None}`.
        """
        entries: dict[Path, tuple[str, Path]] = {}
        for batch_path in self.paths:
            bags = [(bag.name, bag.path) for bag in list_bags(batch_path)]
            for name, path in bags or [(batch_path.resolve().name, batch_path)]:
                entries[path.resolve()] = (name, path)
        if len({name for name, _ in entries.values()}) == len(entries):
            return dict(entries.values()) or {"": None}
        common_parent = os.path.commonpath([resolved_path.parent for resolved_path in entries])
        return {
            str(resolved_path.relative_to(common_parent)): path
            for resolved_path, (_, path) in entries.items()
        }

    def open_source(self, name: str, path: Path | None) -> Source:
        """Open `path` under `name`, from `resolve_paths`. Raise `SourceError` on failure."""
        return open_source(
            path,
            rgb_path=self.rgb_path,
            thermal_path=self.thermal_path,
            mask_path=self.mask_path,
            selection=self.selection,
            parameters=self.parameters,
            name=name,
        )

    def open_bag(self, name: str, path: Path) -> BagSource:
        """Like `open_source`, but raise `SourceError` unless `path` is a bag."""
        if self.rgb_path or self.thermal_path:
            raise SourceError(f"{path} is a bag, so --rgb and --thermal do not apply; remove them")
        return open_bag(
            path,
            mask_path=self.mask_path,
            selection=self.selection,
            parameters=self.parameters,
            name=name,
        )


def process_sources(
    paths_by_name: Mapping[str, Path | None], process_source: Callable[[str, Path | None], None]
) -> dict[str, str]:
    """Call `process_source(name, path)` for each entry, and return the error messages by name.

    A `RasodError` or `OSError` propagates only if there is a single source. A `ModelError` always
    propagates, because it affects every source.
    """
    failures = {}
    for name, path in paths_by_name.items():
        try:
            process_source(name, path)
        except (RasodError, OSError) as error:
            if len(paths_by_name) == 1 or isinstance(error, ModelError):
                raise
            failures[name] = describe_error(error)
            logger.error("%s failed: %s", name, failures[name])
    return failures


def check_no_failures(failures: Mapping[str, str], source_count: int) -> None:
    """Raise `SourceError` with the failed sources and `source_count`, if there are `failures`."""
    if failures:
        raise SourceError(
            f"{len(failures)} of {source_count} sources failed: {', '.join(failures)}"
        )


def check_source_complete(source: Source) -> None:
    """Raise `SourceError` if the last pass over `source` skipped unreadable data."""
    if errors := source.unrecovered_errors:
        raise SourceError(
            f"{len(errors)} part(s) of {source.name} were skipped; the first: {errors[0]}"
        )
