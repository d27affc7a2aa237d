"""On a host with unlike cards, a job goes to one that can run it."""

import pytest

from cutecamp.cohort.workers import executors
from cutecamp.cohort.workers.jobs import Job
from cutecamp.gpu.machine import Gpu, Machine

A100, H100 = Gpu("A100", (8, 0), "GPU-a", 108), Gpu("H100", (9, 0), "GPU-h", 132)


@pytest.mark.parametrize("workers", [None, 1, 5])
def test_a_job_goes_to_a_card_that_can_run_it(monkeypatch, tmp_path, workers):
    monkeypatch.setattr(executors, "this_machine", lambda: Machine(A100, (13, 0), (13, 0)))
    monkeypatch.setattr(executors, "visible_gpus", lambda: [A100, H100])
    monkeypatch.setattr(executors.sandbox, "problem", lambda: None)
    monkeypatch.setattr(executors._Process, "run", lambda process, job: process.gpu)
    executor = executors.Local(workers)
    assert any("sm90" in each.can_run for each in executor.abilities())
    work = [Job("ann", "day0", {}, tmp_path, None, frozenset([n])) for n in ["sm90", "sm80"] * 10]
    ran = [(job.needs, done.result()) for job, done in executors.completed(executor, work)]
    executor.close()
    assert len(ran) == len(work)
    assert {gpu for needs, gpu in ran if "sm90" in needs} == {H100}
    assert workers == 1 or A100 in {gpu for _, gpu in ran}
