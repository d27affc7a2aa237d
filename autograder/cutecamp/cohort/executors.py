"""Where jobs run: in processes on this machine, or on a dask cluster."""

import multiprocessing
import os
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from typing import Protocol

from cutecamp.cohort import jobs
from cutecamp.cohort.jobs import Abilities, Job, Outcome
from cutecamp.errors import InputError
from cutecamp.gpu.machine import visible_gpus


class Executor(Protocol):
    def slots(self) -> int:
        """How many jobs can run at once."""

    def abilities(self) -> list[Abilities]:
        """Of each machine."""

    def submit(self, job: Job) -> Future[Outcome]: ...

    def close(self) -> None:
        """Stop at once, whatever is running."""


def completed(executor: Executor, work: Iterable[Job]) -> Iterator[tuple[Job, Future[Outcome]]]:
    """Jobs as they end. Few are drawn ahead, so memory does not grow with the cohort."""
    running: dict[Future[Outcome], Job] = {}

    def collect() -> Iterator[tuple[Job, Future[Outcome]]]:
        done, _ = futures.wait(running, return_when=futures.FIRST_COMPLETED)
        return ((running.pop(future), future) for future in done)

    for job in work:
        running[executor.submit(job)] = job
        if len(running) > executor.slots():
            yield from collect()
    while running:
        yield from collect()


class Local:
    """By default one process for each GPU or, with none, for each core."""

    def __init__(self, workers: int | None) -> None:
        gpus: list[str | None] = [gpu.uuid for gpu in visible_gpus()]
        self._count = workers or len(gpus) or len(os.sched_getaffinity(0))
        self._threads = futures.ThreadPoolExecutor(self._count)
        self._closed = False
        self._idle: queue.SimpleQueue[_Process] = queue.SimpleQueue()
        for number in range(self._count):
            self._idle.put(_Process(gpus[number % len(gpus)] if gpus else None))

    def slots(self) -> int:
        return self._count

    def abilities(self) -> list[Abilities]:
        return [jobs.abilities()]

    def submit(self, job: Job) -> Future[Outcome]:
        return self._threads.submit(self._run, job)

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        while self._idle.qsize() < self._count:  # Only after an error or an interrupt.
            for child in multiprocessing.active_children():
                child.kill()
            time.sleep(0.05)
        while not self._idle.empty():
            self._idle.get().close()

    def _run(self, job: Job) -> Outcome:
        process = self._idle.get()
        try:
            try:
                return process.run(job)
            except BrokenProcessPool:  # Killed, perhaps for want of memory. Try once more.
                if self._closed:
                    raise
                return process.run(job)
        finally:
            self._idle.put(process)


class _Process:
    """A pool of one, because a pool that loses any process fails every job in it."""

    def __init__(self, gpu: str | None) -> None:
        self._gpu = gpu
        self._pool: futures.ProcessPoolExecutor | None = None

    def run(self, job: Job) -> Outcome:
        context = multiprocessing.get_context("spawn")
        self._pool = self._pool or futures.ProcessPoolExecutor(1, context, _begin, (self._gpu,))
        try:
            return self._pool.submit(jobs.run, job).result()
        except BrokenProcessPool:
            self.close()
            raise

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()
            self._pool = None


def _begin(gpu: str | None) -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    if gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu


class Cluster:
    """dask runs a job again if its worker dies."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError("--scheduler needs dask: `pip install 'cutecamp[cluster]'`.") from None
        try:
            self._client = Client(address, timeout=20, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"Can't reach a dask scheduler at {address}: {error}") from None
        self._submit: Callable[..., Future[Outcome]] = self._client.get_executor(pure=False).submit

    def slots(self) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    def abilities(self) -> list[Abilities]:
        if not self._client.nthreads():
            print("Waiting for the cluster's first worker.", flush=True)
            self._client.wait_for_workers(1)
        return list(self._client.run(jobs.abilities).values())

    def submit(self, job: Job) -> Future[Outcome]:
        return self._submit(jobs.run, job)

    def close(self) -> None:
        self._client.close()
