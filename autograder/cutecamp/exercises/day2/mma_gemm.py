"""What the two `mma.sync` rungs of the GEMM share: their shapes and their instructions."""

from collections.abc import Callable, Iterator

from numpy.random import Generator

from cutecamp.checks.build import Instruction
from cutecamp.checks.gemm import gemm_case
from cutecamp.checks.operands import Case

MMA_SYNC = Instruction(
    "`mma.sync` with FP32 sums",
    r"mma\.sync\.aligned\.m16n8k\d+\.row\.col\.f32",
    "The tiles must be multiplied by `cute.gemm`, into the accumulator that is returned.",
)
LDMATRIX = Instruction(
    "`ldmatrix.x4`",
    r"ldmatrix\.sync\.aligned\.m8n8\.x4",
    "Fill the fragments with a copy made from `LdMatrix8x8x16bOp(num_matrices=4)`.",
)


def ragged_cases(one_tile: str, many_k: str) -> Callable[[Generator, bool], Iterator[Case]]:
    """Any M, with N and K multiples of 8. The arguments say what to suspect at those cases."""

    def cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
        m, n, k = (8 * (2 * int(half) + 1) for half in rng.integers(17, 40, 3))
        edges = "the number of K blocks is rounded up, and copies outside a matrix must give zeros."
        yield gemm_case("one tile", (128, 128, 64), one_tile)
        yield gemm_case("many K blocks", (128, 128, 1024), many_k)
        yield gemm_case(
            "several tiles", (256, 384, 128), "A's tile is at (m, k), and B's is at (n, k)."
        )
        yield gemm_case("ragged", (m + 3, n + 256, k), edges)
        yield gemm_case("one row", (1, 8, 8), edges)
        yield gemm_case(
            "many waves",
            (2100 + m, 2200 + n, 512 + k),
            "a race. On a busy GPU warps drift apart, and a missing barrier or wait shows.",
        )
        yield gemm_case("BF16", (m, n, k), "a type is assumed: use `dtype`.", "bfloat16")

    return cases
