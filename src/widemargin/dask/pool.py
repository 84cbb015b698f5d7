"""A `Shard` on each worker, as a Dask actor, and what happens when one is lost."""

from __future__ import annotations

import asyncio
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, TypeVar

import dask
import distributed
from dask.utils import parse_timedelta

from widemargin.core.settings import Settings

from .dataset_summary import DatasetSummary
from .partitions import check_partition, summarise
from .shard import Shard

Result = TypeVar("Result")
Call = Callable[[Shard], Any]

# While waiting for an answer, the client checks this often that its workers are still there.
_POLL_SECONDS = 0.25
# An empty task goes out this often, to show the scheduler that a fit is running.
_HEARTBEAT_SECONDS = 0.5
# The fit ends after this many losses with no round finished between them.
_MOST_LOSSES = 5
# A worker keeps up to this multiple of its share of the rows, rather than have them moved.
_MOST_IMBALANCE = 1.1


class WorkerLost(Exception):
    """A shard is gone, and all of them must be made again."""


class WorkerPool:
    """The workers of `client`, for the length of a `with` block, which leaves nothing on them."""

    def __init__(self, client: Any, partitions: Sequence[tuple[Any, ...]], settings: Settings):
        self._client, self._partitions, self._settings = client, partitions, settings
        self._futures: list[Any] = []
        self._actors: dict[str, Any] = {}
        self._digests: list[bytes | None] | None = None
        self.losses = 0
        """Since the last progress. Whoever makes some sets this to zero."""

    def __enter__(self) -> WorkerPool:
        loop = self._client.loop.asyncio_loop
        self._heartbeat = asyncio.run_coroutine_threadsafe(_keep_scheduler_busy(self._client), loop)
        return self

    def __exit__(self, *error: object) -> None:
        self._heartbeat.cancel()
        self._release_shards()

    def __len__(self) -> int:
        return len(self._actors)

    def retry_on_worker_loss(self, work: Callable[[], Result]) -> Result:
        """Call `work`, and again with new shards each time that a worker is lost."""
        while True:
            try:
                if not self._actors:
                    self._create_shards()
                return work()
            except WorkerLost as error:
                self._release_shards()
                self.losses += 1
                if self.losses >= _MOST_LOSSES:
                    raise RuntimeError(
                        f"Dask workers were lost {self.losses} times in a row. They may be short "
                        "of memory: see their logs, and add workers or raise their memory limit."
                    ) from error
            except Exception:
                self._require_scheduler()  # Dask has many ways to fail without one
                raise

    def ask(self, *calls: Call) -> list[Any]:
        """Each shard's answer to the last of the calls."""
        return self.ask_each([calls] * len(self))

    def ask_each(self, calls: Sequence[Sequence[Call]]) -> list[Any]:
        try:
            pairs = zip(self._actors.values(), calls, strict=True)
            answers = [actor.run(*own) for actor, own in pairs]
            return [self._await(answer.result) for answer in answers]
        except (OSError, RuntimeError) as error:
            # This is how an actor says that its worker is out of reach.
            self._require_scheduler()
            if isinstance(error, RuntimeError) and "Actor" not in str(error):
                raise
            raise WorkerLost from error

    def _create_shards(self) -> None:
        """Check the partitions, and gather them into a shard on each worker."""
        client, task, name = self._client, self._settings.task, uuid.uuid4().hex
        check = dask.delayed(check_partition)
        lazy = [
            check(number, task, *parts, dask_key_name=f"widemargin-check-{name}-{number}")
            for number, parts in enumerate(self._partitions)
        ]
        pieces = client.compute(lazy)
        self._futures += pieces
        reports = client.map(summarise, pieces, pure=False)
        self._futures += reports
        summaries = [self._await(report.result) for report in reports]
        digests = [summary and summary.digest for summary in summaries]
        if self._digests not in (None, digests):
            raise RuntimeError(
                "A worker was lost, and the rows came out differently when Dask computed them "
                "again. Train on data that does not change, such as files."
            )
        self._digests, self.dataset = digests, DatasetSummary(summaries, self._settings)

        workers, holders = self._await_workers(), client.who_has(pieces)
        homes = {number: holders.get(pieces[number].key, ()) for number in self.dataset.sizes}
        shards = {}
        for address, numbers in share_out(self.dataset.sizes, homes, workers).items():
            shards[address] = client.submit(
                Shard,
                [pieces[number] for number in numbers],
                self.dataset.starts[numbers],
                [self.dataset.codes[number] for number in numbers],
                workers[address],
                actor=True,
                pure=False,
                workers=[address],
            )
            self._futures.append(shards[address])
            with client.as_current():
                self._actors[address] = distributed.Actor(Shard, address, shards[address].key)
        for shard in shards.values():
            if error := self._await(shard.exception):
                raise error
        for future in (*pieces, *reports):
            future.release()
        self._futures = list(shards.values())

    def _await(self, result: Callable[[float], Result]) -> Result:
        while True:
            try:
                return result(_POLL_SECONDS)
            except CancelledError as error:
                self._require_scheduler()
                raise RuntimeError(
                    "Dask cancelled the fit's data. Rows that were scattered are lost with their "
                    "worker: train on data that Dask can compute again, such as files."
                ) from error
            except TimeoutError:
                if not self._actors.keys() <= self._await_workers().keys():
                    raise WorkerLost from None

    def _await_workers(self) -> dict[str, int]:
        """The threads of each worker, once there is one."""
        timeout = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        deadline = time.monotonic() + timeout
        while True:
            self._require_scheduler()
            with suppress(OSError):
                if workers := self._client.nthreads():
                    return dict(workers)
            if time.monotonic() > deadline:
                raise ConnectionError(
                    f"The Dask cluster has had no workers for {timeout:g} s, so the fit has "
                    "ended. Start some, and call client.wait_for_workers before training."
                )
            time.sleep(_POLL_SECONDS)

    def _require_scheduler(self) -> None:
        if self._client.status != "running":
            raise ConnectionError(
                "The connection to the Dask scheduler is lost, so the fit has ended. "
                "Connect a new Client, and train again."
            )

    def _release_shards(self) -> None:
        actors, futures = self._actors, self._futures
        self._actors, self._futures = {}, []
        if self._client.status == "running":
            for actor in actors.values():
                with suppress(Exception):  # a lost shard needs no halting
                    actor.halt().result(_POLL_SECONDS)
            with suppress(OSError):
                self._client.cancel(futures)


async def _keep_scheduler_busy(client: Any) -> None:
    """Submit an empty task now and then, until cancelled.

    Calls to actors bypass the scheduler, so one with an idle timeout would close in mid-fit. This
    runs on the client's event loop, so it goes on while the fit's own thread solves a round.
    """
    while client.status == "running":
        task = client.submit(int, key=f"widemargin-heartbeat-{uuid.uuid4().hex}")
        try:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
        finally:
            task.release()


def share_out(
    sizes: dict[int, int], homes: dict[int, Sequence[str]], workers: dict[str, int]
) -> dict[str, list[int]]:
    """Each worker's partitions: about as many rows to a thread, and few of them moved."""
    loads = dict.fromkeys(sorted(workers), 0)
    most = _MOST_IMBALANCE * sum(sizes.values()) / sum(workers.values())
    shares: dict[str, list[int]] = {}
    for number in sorted(sizes, key=lambda number: -sizes[number]):
        after = {name: (load + sizes[number]) / workers[name] for name, load in loads.items()}
        staying = [name for name in homes[number] if name in after and after[name] <= most]
        chosen = min(staying or after, key=after.__getitem__)
        loads[chosen] += sizes[number]
        shares.setdefault(chosen, []).append(number)
    return {
        name: sorted(numbers) for name, numbers in sorted(shares.items(), key=lambda x: min(x[1]))
    }
