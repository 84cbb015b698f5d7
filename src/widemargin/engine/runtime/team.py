"""The threads of one call. None outlives it, so a later fork finds nothing running."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from .costs import POOL_START_COST, WAKE_COST
from .jobs import Job, Stop, Stopped

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")


class Team:
    """The calling thread and up to `threads - 1` others. Use it in a `with` block.

    If the system refuses a thread, the team goes on with fewer, and lowers `threads`.
    """

    def __init__(self, threads: int = 1, stop: Stop | None = None) -> None:
        self.threads = threads
        self.stop = stop or Stop()
        self._pool: ThreadPoolExecutor | None = None
        self._shareable_cost = 0.0

    def __enter__(self) -> Team:
        return self

    def __exit__(self, *error: object) -> None:
        self._end_pool()

    def _end_pool(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None

    def run(self, job: Job, at_once: int = sys.maxsize) -> None:
        """Finish a compiled job, on as many threads as it is worth."""
        threads = min(self.threads, at_once, job.n_tasks, int(job.cost / WAKE_COST))
        if threads > 1:
            self._shareable_cost += job.cost
        if threads > 1 and self._shareable_cost > POOL_START_COST:
            self._together(threads, job.work, self.stop)
        else:
            job.finish(self.stop)

    def map(
        self, function: Callable[[Item, Team], Result], items: Sequence[Item], at_once: int
    ) -> list[Result]:
        """`function(item, team)` for each item, in order, with at most `at_once` under way.

        Threads that are left over go to the items' own teams.
        """
        threads = min(self.threads, at_once, len(items))
        if threads <= 1:
            return [function(item, self) for item in items]
        results: list[Any] = [None] * len(items)
        turns = iter(range(len(items)))

        def work() -> None:
            with Team(self.threads // threads, self.stop) as team:
                for turn in turns:
                    self.stop.check()
                    results[turn] = function(items[turn], team)

        self._together(threads, work)
        return results

    def _together(self, threads: int, work: Callable[..., None], *arguments: object) -> None:
        if self._pool is None:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(self.threads - 1, "widemargin")
        errors: list[BaseException] = []

        def guarded() -> None:
            try:
                work(*arguments)
            except BaseException as error:
                errors.append(error)
                self.stop.set()

        try:
            helpers = _submit(self._pool, guarded, threads - 1)
            guarded()
            for helper in helpers:
                # The timeout lets Windows deliver Ctrl-C.
                while not (helper.cancel() or _ends_soon(helper)):
                    pass
            if len(helpers) < threads - 1:
                # The pool queued a call for the thread that it could not start, and another thread
                # may be running it. There is no future to wait for, so wait for the whole pool.
                self._end_pool()
                self.threads = len(helpers) + 1
        except BaseException:
            self.stop.set()
            raise
        if errors:
            raise next((error for error in errors if not isinstance(error, Stopped)), errors[0])


def _submit(pool: ThreadPoolExecutor, work: Callable[[], None], count: int) -> list[Any]:
    """The futures of `count` calls of `work`, or of fewer if a thread cannot be started."""
    futures = []
    # Python raises this when there is no room for a stack, or the limit on threads is reached.
    with suppress(RuntimeError):
        for _ in range(count):
            futures.append(pool.submit(work))
    return futures


def _ends_soon(helper: Any) -> bool:
    try:
        helper.result(0.05)
    except TimeoutError:
        return False
    return True
