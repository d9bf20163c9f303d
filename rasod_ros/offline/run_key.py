"""A key that identifies an offline run, so that a completed run need not be repeated."""

from collections.abc import Sequence
from pathlib import Path

from rasod_ros.data.source import Source
from rasod_ros.offline.detector_pool import DetectorPool
from rasod_ros.utils.cache import compute_cache_key


def compute_run_key(
    source: Source, detector_pools: Sequence[DetectorPool], *options: object
) -> str:
    """Return a hex digest of everything that determines the results of a run.

    It covers the name, selection, file sizes and modification times of `source`; the model,
    backend, parameters, alignment file and ignore mask of each of `detector_pools`; the `repr` of
    `options`; and this package's code.
    """
    setting_paths = [
        Path(path).expanduser()
        for pool in detector_pools
        for path in (pool.parameters.alignment, pool.parameters.ignore_mask)
        if path
    ]
    file_stats = [(path.resolve(), path.stat()) for path in (*source.file_paths, *setting_paths)]
    return compute_cache_key(
        [(path, stat.st_size, stat.st_mtime_ns) for path, stat in file_stats],
        [
            (pool.parameters, pool.detector.model.digest, str(pool.detector.selection))
            for pool in detector_pools
        ],
        source.name,
        source.selection,
        options,
        source_paths=(".",),
    )
