"""Thread helpers that overlap reading, inference and writing in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import count, islice
from typing import TypeVar

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")


def get_cpu_count() -> int:
    """Return the number of CPUs in this process's affinity mask."""
    return len(os.sched_getaffinity(0))


def map_bounded(
    executor: Executor,
    function: Callable[[ItemT], ResultT],
    items: Iterable[ItemT],
    max_pending: int,
) -> Iterator[ResultT]:
    """Yield `function(item)` for each of `items` in order, computed on `executor`.

    Unlike `Executor.map`, this consumes at most `max_pending` items more than it has yielded.
    """
    pending: deque[Future[ResultT]] = deque()
    for item in items:
        pending.append(executor.submit(function, item))
        if len(pending) > max_pending:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def prefetch_items(items: Iterable[ItemT], buffer_size: int = 4) -> Generator[ItemT, None, None]:
    """Yield `items` in order, while a background thread reads up to `buffer_size` ahead."""
    iterator = iter(items)
    with ThreadPoolExecutor(1) as executor:
        for batch in map_bounded(executor, lambda _: [*islice(iterator, 1)], count(), buffer_size):
            if not batch:
                return
            yield batch[0]
