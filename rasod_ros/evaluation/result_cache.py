"""The disk cache of evaluations."""

import logging
from collections.abc import Callable

import msgspec

from rasod_ros.data.source import Source
from rasod_ros.evaluation.results import Evaluation
from rasod_ros.utils.cache import CacheEntry

logger = logging.getLogger(__name__)


def load_or_evaluate(
    source: Source,
    run_key: str,
    evaluate_source: Callable[[], list[Evaluation]],
    *,
    use_cache: bool,
) -> list[Evaluation]:
    """Return the cached evaluations for `run_key`, or call `evaluate_source` and cache them.

    Args:
        source: The evaluations are not cached if it has read errors, which must be found again.
        run_key: From `compute_run_key`, which also covers this package's code.
        evaluate_source: Computes the evaluations.
        use_cache: If false, an existing entry is ignored and replaced.
    """
    entry = CacheEntry("evaluation", run_key, source_paths=())
    if use_cache and (content := entry.read()):
        logger.info("%s was evaluated before; using the cached result (see --fresh)", source.name)
        return msgspec.msgpack.decode(content, type=list[Evaluation])
    evaluations = evaluate_source()
    if source.read_errors:
        return evaluations
    try:
        entry.write(msgspec.msgpack.encode(evaluations), private=True)
    except UnicodeEncodeError:
        logger.warning("%r is not valid UTF-8, so its result is not cached", source.name)
    return evaluations
