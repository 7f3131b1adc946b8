"""Working ahead of the consumer, in order and in bounded memory."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Input = TypeVar("Input")
Output = TypeVar("Output")

WORKERS = min((os.cpu_count() or 1) + 2, 8)


class Budget:
    """Lets threads through while their loads add up to no more than `limit`. A larger load goes alone."""

    def __init__(self, limit: int) -> None:
        self._limit, self._used, self._changed = limit, 0, threading.Condition()

    @contextmanager
    def spent(self, load: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._used or self._used + load <= self._limit)
            self._used += load
        try:
            yield
        finally:
            with self._changed:
                self._used -= load
                self._changed.notify_all()


def prefetched(
    function: Callable[[Input], Output], inputs: Iterable[Input], workers: int = WORKERS
) -> Iterator[Output]:
    """Like `map`, on threads, at most twice `workers` inputs ahead of what has been taken."""
    pool = ThreadPoolExecutor(workers, thread_name_prefix="varshape-feed")
    pending: deque[Future[Output]] = deque()
    try:
        submitted = (pool.submit(function, value) for value in inputs)
        for future in _ending_in_its_error(submitted):
            pending.append(future)
            while pending and (len(pending) >= 2 * workers or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _ending_in_its_error(futures: Iterable[Future[Output]]) -> Iterator[Future[Output]]:
    """A source that breaks raises in its turn, after the work that was done before it."""
    try:
        yield from futures
    except Exception as error:
        failed: Future[Output] = Future()
        failed.set_exception(error)
        yield failed
