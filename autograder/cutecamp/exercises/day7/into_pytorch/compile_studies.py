"""Lesson 7.3: what `torch.compile` makes of a linear + GELU layer."""

from functools import partial

import torch
from torch._inductor import config

from cutecamp.exercises.day7.into_pytorch.trace_studies import (
    DEPTHS,
    SIDE,
    both_passes,
    eager,
    operands,
)
from cutecamp.worker import job
from cutecamp.worker.tasks.timer import median_seconds


def passes() -> dict[str, dict[str, float]]:
    """Microseconds on the GPU for both passes, by K."""
    config.compile_threads = 1
    compiled = torch.compile(eager, fullgraph=True, dynamic=False)
    field = {"eager": partial(both_passes, eager), "compiled": partial(both_passes, compiled)}
    makers = {k: partial(operands, SIDE, SIDE, k) for k in DEPTHS}
    with job.off_gpu():  # Seconds of compiling, for milliseconds of launches.
        for make in makers.values():
            field["compiled"](*make())
        torch.cuda.synchronize()
    return {
        str(k): {name: seconds * 1e6 for name, seconds in median_seconds(field, make).items()}
        for k, make in makers.items()
    }
