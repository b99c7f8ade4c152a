"""Working a few items ahead of whoever uses the results."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def map_ahead(work: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """`map`, with `work` done in so many threads, or in the caller's with none.

    `items` is always read in the caller's thread, where Ctrl-C can stop it, and only as needed.
    """
    if not threads:
        yield from map(work, items)
        return
    under_way = deque[Future[R]]()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            under_way.append(pool.submit(work, item))
            if len(under_way) > threads:
                yield under_way.popleft().result()
        while under_way:
            yield under_way.popleft().result()
