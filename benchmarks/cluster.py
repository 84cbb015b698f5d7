"""Time a fit on a local Dask cluster beside one on as many threads, and project it.

examples:
  python -m benchmarks.cluster --data DIR      200,000 rows of covtype
  python -m benchmarks.cluster --rows 20000    generated rows
"""

import argparse
import pickle
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import dask.array
import numpy as np
from distributed import Client, LocalCluster, wait

import widemargin as wm
import widemargin.dask
from widemargin.dask.coordinator import MOST_CANDIDATES
from widemargin.dask.messages import Candidates
from widemargin.dask.pool import WorkerPool
from widemargin.dask.shard import Shard
from widemargin.dask.support_set import Batch, SupportSet

from .cases import SELF_CONTAINED, STORED, choose
from .markdown import duration, figure, table

PROJECTED_ROWS, PROJECTED_WORKERS, CORES_EACH = 10_000_000, (16, 64), 8
LINK_BYTES_PER_SECOND = 1.25e9


@dataclass
class Traffic:
    """What passed between the client and the workers."""

    offers: list[int] = field(default_factory=list)
    """The rows offered in each round."""
    trips: int = 0
    bytes_to_a_worker: int = 0
    bytes_from_workers: int = 0
    seconds_waiting: float = 0.0
    shard_rows: int = 0
    batch_rows: int = 0
    ledger_rows: int = 0


@contextmanager
def observed() -> Iterator[Traffic]:
    traffic, ask_each, record = Traffic(), WorkerPool.ask_each, SupportSet.record

    def rows_held(shard: Shard) -> int:
        return len(shard.matrix)

    def observed_ask(pool: WorkerPool, calls: Any) -> list[Any]:
        if not traffic.trips:
            traffic.shard_rows = max(ask_each(pool, [[rows_held]] * len(pool)))
        started = time.perf_counter()
        answers = ask_each(pool, calls)
        traffic.seconds_waiting += time.perf_counter() - started
        traffic.trips += 1
        traffic.bytes_to_a_worker += _size(calls[0])
        traffic.bytes_from_workers += _size(answers)
        arguments = [item for call in calls[0] for item in call.__reduce__()[1]]
        sent = sum(len(item.numbers) for item in arguments if isinstance(item, Batch))
        traffic.batch_rows = max(traffic.batch_rows, sent)
        if isinstance(answers[0], Candidates):
            traffic.offers.append(sum(len(offer.numbers) for offer in answers))
        return answers

    def observed_record(support: SupportSet, batch: Batch) -> None:
        record(support, batch)
        traffic.ledger_rows = max(traffic.ledger_rows, len(support))

    with (
        patch.object(WorkerPool, "ask_each", observed_ask),
        patch.object(SupportSet, "record", observed_record),
    ):
        yield traffic


def _size(message: Any) -> int:
    buffers: list[pickle.PickleBuffer] = []
    head = pickle.dumps(message, 5, buffer_callback=buffers.append)
    return len(head) + sum(buffer.raw().nbytes for buffer in buffers)


@dataclass
class Run:
    model: wm.Model
    traffic: Traffic
    n_rows: int
    worker_cpu: float
    client_cpu: float

    @property
    def serial_seconds(self) -> float:
        """While the workers had nothing to do."""
        return self.model.report.seconds - self.traffic.seconds_waiting


def run_on_cluster(X: Any, y: Any, settings: dict[str, Any], workers: int) -> Run:
    with (
        LocalCluster(
            n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        parts = np.array_split(X, 4 * workers)
        sent = zip(client.scatter(parts), parts, strict=True)
        rows = dask.array.concatenate(
            [dask.array.from_delayed(future, part.shape, part.dtype) for future, part in sent]
        )
        wait(rows := client.persist(rows))
        client.run(__import__, "widemargin.dask")
        worker_cpu = -sum(client.run(time.process_time).values())
        client_cpu = -time.process_time()
        with observed() as traffic:
            model = widemargin.dask.train(rows, y, client, threads=workers, **settings)
        client_cpu += time.process_time()
        worker_cpu += sum(client.run(time.process_time).values())
    return Run(model, traffic, len(X), worker_cpu, client_cpu)


def comparison(local: wm.Model, run: Run, workers: int) -> str:
    fits = {f"{workers} threads": local, f"{workers} one-thread workers": run.model}
    return table(
        [
            {
                "Fit": name,
                "Time": duration(model.report.seconds),
                "Ratio": f"{model.report.seconds / local.report.seconds:.2f}",
                "Objective": f"{model.report.objective:.8g}",
                "Violation": f"{model.report.violation:.1e}",
                "Support vectors": f"{len(model.support):,}",
            }
            for name, model in fits.items()
        ]
    )


def measurements(run: Run) -> str:
    traffic, rounds = run.traffic, len(run.traffic.offers)
    figures = {
        "Rounds": f"{rounds:,}",
        "Round trips": f"{traffic.trips:,}",
        "MB a round, from all workers": figure(traffic.bytes_from_workers / rounds / 1e6),
        "MB a round, to each worker": figure(traffic.bytes_to_a_worker / rounds / 1e6),
        "Serial share of the time": f"{run.serial_seconds / run.model.report.seconds:.0%}",
        "Serial share of the CPU time": f"{run.client_cpu / (run.client_cpu + run.worker_cpu):.0%}",
        "Most rows on a worker, its own + sent": f"{traffic.shard_rows:,} + {traffic.batch_rows:,}",
        "Most rows on the client, model + working set": (
            f"{traffic.ledger_rows:,} + {max(traffic.offers):,}"
        ),
    }
    return table([{"Measured": name, "Value": value} for name, value in figures.items()])


def projection(run: Run) -> str:
    traffic, growth = run.traffic, PROJECTED_ROWS / run.n_rows
    # Each row is offered as often as now, in working sets of the largest size.
    rounds = growth * sum(traffic.offers) / MOST_CANDIDATES
    typical_offer = np.average(traffic.offers, weights=traffic.offers)
    serial = run.serial_seconds * growth * max(MOST_CANDIDATES / typical_offer, 1)
    lines = []
    for workers in PROJECTED_WORKERS:
        parallel = run.worker_cpu * growth**2 / (workers * CORES_EACH)
        n_bytes = growth * (traffic.bytes_from_workers + workers * traffic.bytes_to_a_worker)
        network = n_bytes / LINK_BYTES_PER_SECOND
        seconds = {"Workers' part": parallel, "Client's part": serial, "Network": network}
        seconds["Total"] = parallel + serial + network
        minutes = {name: f"{figure(value / 60, ',.0f')} min" for name, value in seconds.items()}
        lines.append({"Projection": f"{workers} workers", "Rounds": f"{rounds:,.0f}", **minutes})
    return (
        f"A projection, not a measurement, for {PROJECTED_ROWS:,} such rows on workers of "
        f"{CORES_EACH} cores. It assumes that the workers' time grows as the square of the rows; "
        "that each row is offered and sent as often as measured; that the client's time for a row "
        f"grows with the working set, to {MOST_CANDIDATES:,} rows; and that all traffic shares "
        f"one link of {8 * LINK_BYTES_PER_SECOND / 1e9:g} Gbit/s. Once the free variables "
        "outnumber half a working set a fit needs more rounds than this, so read it as a floor."
        f"\n\n{table(lines)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, metavar="DIR", help="a folder with covtype.npz")
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    [case] = choose(STORED, ["covtype"]) if arguments.data else choose(SELF_CONTAINED, ["dense"])
    X, y = replace(case.source, n_rows=arguments.rows)(arguments.data)
    local = wm.train(X, y, threads=arguments.workers, **case.settings)
    run = run_on_cluster(X, y, case.settings, arguments.workers)
    title = f"{case.name}, {len(X):,} × {X.shape[1]}"
    tables = comparison(local, run, arguments.workers), measurements(run), projection(run)
    print(title, *tables, sep="\n\n")


if __name__ == "__main__":
    main()
