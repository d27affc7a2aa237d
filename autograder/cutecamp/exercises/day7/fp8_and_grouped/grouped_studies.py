"""One grouped launch against a launch for each expert, as the experts grow."""

from functools import partial
from typing import Any

import torch

from answers.day7.triton_grouped import grouped_gemm
from cutecamp.exercises.day7.fp8_and_grouped.experts import TIMED_SIZES
from cutecamp.exercises.day7.fp8_and_grouped.tasks import addmm_loop
from cutecamp.worker.tasks.timer import Contenders, median_seconds

SIDE = 1024
GROWTH = (0.125, 1, 4, 16)
"""Each expert's rows, over what it has in the lab's timed case."""


def compare() -> dict[str, Any]:
    """Microseconds for 64 experts whose weights are 1024 × 1024."""
    rows, times = [], []
    for growth in GROWTH:
        sizes = [int(growth * size) for size in TIMED_SIZES]
        loop = partial(addmm_loop, known_sizes=sizes)
        field: Contenders = {"loop of addmm": loop, "grouped": grouped_gemm}
        seconds = median_seconds(field, partial(_operands, sizes))
        rows.append(sum(sizes))
        times.append({name: 1e6 * time for name, time in seconds.items()})
    return {"rows": rows, "microseconds": times}


def _operands(sizes: list[int]) -> list[Any]:
    draw = partial(torch.randn, dtype=torch.half, device="cuda")
    a, c, d = (draw(sum(sizes), SIDE) for _ in range(3))
    counts = torch.tensor(sizes, dtype=torch.int32, device="cuda")
    return [a, draw(len(sizes), SIDE, SIDE), c, d, counts, 1.5, -0.75]
