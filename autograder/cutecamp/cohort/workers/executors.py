"""Where jobs run: in processes on this machine, or on a dask cluster."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent import futures
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from typing import Protocol

from cutecamp.cohort.workers import jobs
from cutecamp.cohort.workers.jobs import Abilities, Job, Outcome
from cutecamp.errors import InputError
from cutecamp.gpu.machine import Gpu, this_machine, visible_gpus
from cutecamp.worker import sandbox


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
        cards = [_Process(gpu) for gpu in visible_gpus()]
        cards.sort(key=lambda process: -len(process.can_run))  # With few workers, use the best.
        count = workers or len(cards) or len(os.sched_getaffinity(0))
        self._all = [_Process(cards[n % len(cards)].gpu if cards else None) for n in range(count)]
        self._idle, self._changed = list(self._all), threading.Condition()
        self._threads = futures.ThreadPoolExecutor(count + 1)  # One may wait for a better card.
        self._closed = False

    def slots(self) -> int:
        return len(self._all)

    def abilities(self) -> list[Abilities]:
        problem = sandbox.problem()
        return [Abilities(process.can_run, problem) for process in self._all]

    def submit(self, job: Job) -> Future[Outcome]:
        return self._threads.submit(self._run, job)

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        while len(self._idle) < len(self._all):  # Only after an error or an interrupt.
            for child in multiprocessing.active_children():
                child.kill()
            time.sleep(0.05)
        for process in self._all:
            process.close()

    def _run(self, job: Job) -> Outcome:
        with self._changed:
            able = self._changed.wait_for(lambda: [p for p in self._idle if job.needs <= p.can_run])
            if self._closed:
                raise futures.CancelledError
            process = min(able, key=lambda process: len(process.can_run))
            self._idle.remove(process)
        try:
            try:
                return process.run(job)
            except BrokenProcessPool:  # Killed, perhaps for want of memory. Try once more.
                if self._closed:
                    raise
                return process.run(job)
        finally:
            with self._changed:
                self._idle.append(process)
                self._changed.notify_all()


class _Process:
    """A pool of one, because a pool that loses any process fails every job in it."""

    def __init__(self, gpu: Gpu | None) -> None:
        self.gpu = gpu
        self.can_run = jobs.can_run(replace(this_machine(), present=gpu))
        self._pool: futures.ProcessPoolExecutor | None = None

    def run(self, job: Job) -> Outcome:
        context, uuid = multiprocessing.get_context("spawn"), self.gpu.uuid if self.gpu else None
        self._pool = self._pool or futures.ProcessPoolExecutor(1, context, _begin, (uuid,))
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
        self._known: dict[str, Abilities] = {}

    def slots(self) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    def abilities(self) -> list[Abilities]:
        if not self._client.nthreads():
            print("Waiting for the cluster's first worker.", flush=True)
            self._client.wait_for_workers(1)
        self._known = self._client.run(jobs.abilities)
        return list(self._known.values())

    def submit(self, job: Job) -> Future[Outcome]:
        workers = self._workers()
        able = [address for address, each in workers.items() if job.needs <= each.can_run]
        # Named workers are waited for if they die, so name none where any will do.
        named = able if 0 < len(able) < len(workers) else None
        future: Future[Outcome] = self._client.get_executor(pure=False, workers=named).submit(
            jobs.run, job
        )
        return future

    def _workers(self) -> dict[str, Abilities]:
        """By address. They come and go."""
        present = set(self._client.nthreads())
        if new := present - self._known.keys():
            self._known |= self._client.run(jobs.abilities, workers=list(new), on_error="ignore")
        return {address: each for address, each in self._known.items() if address in present}

    def close(self) -> None:
        self._client.close()
