"""Timing, in a process of its own so that one library's idle threads cannot slow the next."""

import multiprocessing
import os
import resource
import signal
import sys
import time
import timeit
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import psutil

T = TypeVar("T")
REPEAT_BELOW = 2.0
"""A run of fewer seconds than this is made three times, and the best is kept."""
BATCH_SECONDS = 0.01


def isolated(work: Callable[[], T]) -> T:
    """Run `work` in a forked child. Raises TimeoutError if a limit in `best_time` ended it."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def child() -> None:
        os.setpgid(0, 0)  # So that the workers it starts can be ended with it.
        try:
            sender.send((work(), None))
        except Exception as error:
            sender.send((None, f"{type(error).__name__}: {error}"))
        os._exit(0)

    process = context.Process(target=child)
    process.start()
    try:
        # The child's own children inherit the pipe, so its closing cannot be waited for.
        while not receiver.poll(0.05) and process.is_alive():
            pass
        answer = receiver.recv() if receiver.poll() else None
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.join()
    if answer is None and process.exitcode == -signal.SIGALRM:
        raise TimeoutError
    result, problem = answer or (None, f"The process ended with status {process.exitcode}.")
    if problem:
        raise RuntimeError(problem)
    return result


def best_time(call: Callable[[], Any], limit: float | None = None) -> tuple[float, float]:
    """The seconds that `call` takes, and the MB by which its first run raised peak memory.

    The process is ended if the first run outlasts `limit`. Very short calls are timed in batches.
    """
    resident = psutil.Process().memory_info().rss
    signal.setitimer(signal.ITIMER_REAL, limit or 0)
    start = time.perf_counter()
    call()
    seconds = time.perf_counter() - start
    signal.setitimer(signal.ITIMER_REAL, 0)
    unit = 1 if sys.platform == "darwin" else 1024
    added = max(0, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit - resident)
    if seconds < REPEAT_BELOW:
        number = 1 + int(BATCH_SECONDS / seconds)
        batches = timeit.repeat(call, number=number, repeat=2 if number == 1 else 3)
        seconds = min(seconds, min(batches) / number)
    return seconds, added / 1e6
