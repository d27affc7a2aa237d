"""Running an answer's multicast masks on the CPU, through the real compiler."""

from typing import Any

import cutlass.cute as cute
import numpy as np
from cutlass import Int32
from cutlass.cute.runtime import from_dlpack

from cutecamp.worker import job


def sharing(function: str, arguments: tuple[Any, ...]) -> list[Any]:
    """`function(cluster, x, y)` for every block of the cluster, in the order of their ranks."""
    cluster_m, cluster_n = arguments

    @cute.jit
    def call(x: Int32, y: Int32, out: cute.Tensor) -> None:
        cluster = cute.make_layout((cluster_m, cluster_n, 1))
        mask_a, mask_b, readers = getattr(job.answer, function)(cluster, x, y)
        out[0], out[1], out[2] = Int32(mask_a), Int32(mask_b), Int32(readers)

    found = np.zeros((cluster_m * cluster_n, 3), np.int32)
    with job.compiling():
        compiled = cute.compile(call, Int32(0), Int32(0), from_dlpack(found[0]))
    for rank, row in enumerate(found):
        compiled(Int32(rank % cluster_m), Int32(rank // cluster_m), from_dlpack(row))
    return [tuple(row) for row in found.tolist()]
