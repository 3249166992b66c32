"""A heap's shards on Ray Data."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from ray_amcl.cluster.session import cluster_address, connected
from ray_amcl.collector import collect_rarely
from ray_amcl.config.data import DataConfig
from ray_amcl.errors import RunError, UserError
from ray_amcl.progress import Progress, quiet
from ray_amcl.selection.heap import Heap
from ray_amcl.training.allocator import keep_freed_memory

LARGE = 256_000_000  # bytes. A smaller heap is done before Ray would have started
TRIES = 3  # of a shard. Its worker may die by mishap, but Ray Data would try again for ever


@contextmanager
def heap_of(
    data: DataConfig,
    address: str | None = None,
    progress: Progress = quiet,
    workers: int | None = None,
    modules: Sequence[Path] = (),
) -> Iterator[Heap]:
    """Read in this process if it is small or `workers` is 1, and otherwise by Ray's workers."""
    heap, address = Heap(data, progress), cluster_address(address)
    is_worth_it = heap.size > LARGE and len(heap.shards) > 1 and (os.cpu_count() or 1) > 1
    with ExitStack() as stack:
        if address or (workers > 1 if workers else is_worth_it):
            stack.enter_context(connected(address, modules, f"{__name__}.set_up_worker"))
            heap.workers = partial(on_ray_data, workers=workers)
        yield heap


def set_up_worker() -> None:
    """Or a tenth of a scan's time would go to faulting in each batch's arrays again."""
    collect_rarely()
    keep_freed_memory()


def on_ray_data(
    jobs: Sequence[Callable[[], Any]], workers: int | None = None
) -> Iterator[tuple[int, Any]]:
    """A block a shard. Ray Data places the tasks, retries them, and holds back a fast reader."""
    import ray
    from ray import cloudpickle

    if not jobs:
        return
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    shared = ray.put(jobs)  # once, since they all hold the same scorer

    def run(row: dict[str, Any]) -> dict[str, Any]:
        job = ray.get(shared)[row["id"]]
        worker = ray.get_runtime_context().worker.core_worker
        try:
            # Counted here, since the error that Ray's `max_retries` ends in names no shard.
            if worker.get_current_task_attempt_number() >= TRIES:
                raise _deadly(job)
            result = job()
        except (UserError, RunError) as error:  # Ray would bury its message in a traceback
            result = error
        return row | {"result": cloudpickle.dumps(result)}

    strategy = ray.data.TaskPoolStrategy(size=workers)
    rows = ray.data.range(len(jobs), override_num_blocks=len(jobs)).map(run, compute=strategy)
    for batch in rows.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        for row in batch.to_pylist():
            if isinstance(result := cloudpickle.loads(row["result"]), Exception):
                raise result
            yield row["id"], result


def _deadly(job: Any) -> RunError:
    """The jobs of a `Heap` are partial functions of a shard."""
    shard = job.args[0]
    return RunError(
        f"A worker died {TRIES} times over {shard.file} of the source {shard.source}, at bytes "
        f"{shard.start:,} to {shard.end:,}. Memory may have run out: give fewer --workers, or "
        "split that file or leave it out. The shards that were finished are not read again."
    )
