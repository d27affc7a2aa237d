"""What the rungs of the CuTe GEMM share: the entry `gemm(mA, mB, mD, stream)`, D = A·Bᵀ."""

from functools import partial

from cutecamp.checks.compare import Expected
from cutecamp.checks.matmul import product
from cutecamp.checks.operands import Array, Case, Operand
from cutecamp.checks.speed import SpeedCheck
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.worker.tasks import baselines

SIDE = 4096


def gemm_case(
    label: str,
    size: tuple[int, int, int],
    suspect: str = "",
    dtype: str = "float16",
    k_major: bool = True,
) -> Case:
    """`mA` is (M, K), `mB` is (N, K) and `mD` is (M, N), row-major. All are aligned to 16 bytes."""
    m, n, k = size
    a, b = (
        Operand(name, (rows, k), dtype, strides=None if k_major else (1, rows), alignment=16)
        for name, rows in (("mA", m), ("mB", n))
    )
    d = Operand("mD", (m, n), dtype, "out", alignment=16)
    return Case(f"{label} (M = {m}, N = {n}, K = {k})", (a, b, d), suspect)


def reference(a: Array, b: Array) -> dict[str, Expected]:
    return {"mD": product(a, b.T)}


race_with_cublas = partial(
    SpeedCheck,
    about="time beside cuBLAS at 4096³",
    entry="gemm",
    case=Case(f"{SIDE}³", gemm_case("", (SIDE, SIDE, SIDE)).arguments),
    reference=reference,
    baseline=baselines.gemm,
    baseline_name="cuBLAS",
    flops=2 * SIDE**3,
)
"""Give it `points`, `needs`, `goal`, `advice` and `rung`."""
