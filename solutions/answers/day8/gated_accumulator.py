"""Lab 8.4: SwiGLU within one thread's registers, when the two weights' rows alternate in groups."""

import cutlass.cute as cute
from cutlass import Float32

from cutecamp_kernels.evt import silu


def source(column: int, group: int) -> tuple[str, int]:
    """Which weight gives this column of the wide product, "gate" or "up", and which of its rows."""
    # Two lines.
    ### BEGIN SOLUTION
    pair, within = divmod(column, 2 * group)
    return "gate" if within < group else "up", pair * group + within % group
    ### END SOLUTION


def gated(acc: cute.Tensor, group: int) -> cute.Tensor:
    """From this thread's part of a 64 × W accumulator, its part of the 64 × W/2 result."""
    # About 5 lines.
    ### BEGIN SOLUTION
    run = group // 2  # A thread has 4 values in every 8 columns.
    pairs = cute.size(acc) // (2 * run)
    sums = cute.make_tensor(acc.iterator, (run, 2, pairs))
    result = cute.make_rmem_tensor((run, pairs), Float32)
    result.store(silu(sums[None, 0, None].load()) * sums[None, 1, None].load())
    return result
    ### END SOLUTION
