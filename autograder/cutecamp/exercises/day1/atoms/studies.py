"""Lessons 1.3 and 2.1: what `mma.sync` and `ldmatrix` do, and how fast they can be fed."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import cutlass.cute as cute
import torch
from cuda.bindings.driver import CUstream
from cutlass import Float16, Float32
from cutlass.cute.nvgpu import warp
from cutlass.cute.runtime import from_dlpack

from answers.day1.warp_matmul import warp_matmul
from answers.day2.gemm_mma import gemm
from cutecamp.errors import Failure
from cutecamp.worker import job
from cutecamp.worker.tasks import baselines
from cutecamp.worker.tasks.timer import median_seconds
from cutecamp_kernels.ampere import probes
from cutecamp_kernels.ampere.config import GemmConfig
from cutecamp_kernels.launch import CompiledEntry, TensorType
from cutecamp_tools.models import ownership

CONFIGS = (
    GemmConfig(32, 32, 64, 1, 1),
    GemmConfig(64, 64, 64, 2, 2),
    GemmConfig(128, 128, 64, 4, 1),
    GemmConfig(128, 128, 64, 2, 2),
    GemmConfig(128, 128, 64, 2, 2, swizzle=False),
)


def one_mma() -> dict[str, Any]:
    """Each lane's four results of an m16n8k8, with the operands dealt out in two ways."""
    generator = torch.Generator().manual_seed(0)
    a, b = (torch.randint(-3, 4, (rows, 8), generator=generator) for rows in (16, 8))

    def run(for_a: torch.Tensor, for_b: torch.Tensor) -> Any:
        d = torch.zeros(32, 4, device="cuda")
        probes.one_mma(*map(from_dlpack, (for_a.half().cuda(), for_b.half().cuda(), d)))
        return d.int().tolist()

    def deal(matrix: torch.Tensor, operand: ownership.Operand) -> torch.Tensor:
        op = warp.MmaF16BF16Op(Float16, Float32, (16, 8, 8))
        held = ownership.traced(lambda: ownership.of_mma(cute.make_mma_atom(op), operand))
        return torch.tensor(held.deal(matrix.numpy()).tolist())

    return {
        "a": a.tolist(),
        "b": b.tolist(),
        "in_order": run(a.reshape(32, 4), b.reshape(32, 2)),
        "by_layout": run(deal(a, "A"), deal(b, "B")),
    }


def one_ldmatrix() -> dict[str, Any]:
    """What each lane gets from an `ldmatrix.x4` of the numbers 0 to 255."""
    rows = torch.arange(256, dtype=torch.float16, device="cuda").reshape(32, 8)
    found = {}
    for name, transpose in (("plain", False), ("transposed", True)):
        received = torch.zeros_like(rows)
        probes.one_ldmatrix(from_dlpack(rows), from_dlpack(received), transpose)
        found[name] = received.int().tolist()
    return found


def first_matmuls() -> dict[str, float]:
    """TFLOP/s at 2048³ with no shared memory, without tensor cores and with them."""
    return _tflops({"one thread an element": _scalar, "one warp an atom": warp_matmul}, 2048)


def mma_configs() -> dict[str, Any]:
    """TFLOP/s at 4096³ of the one-warp matmul, and of the first rung in each of `CONFIGS`."""
    entries = {repr(config): partial(gemm, config=config) for config in CONFIGS}
    rates = _tflops({"one_warp": warp_matmul, **entries}, 4096)
    rows = [vars(config) | {"tflops": rates[repr(config)]} for config in CONFIGS]
    return {"cublas": rates["cuBLAS"], "one_warp": rates["one_warp"], "configs": rows}


def _tflops(entries: Mapping[str, Callable[..., None]], side: int) -> dict[str, float]:
    def make() -> list[torch.Tensor]:
        return [torch.randn(side, side, dtype=torch.float16, device="cuda") for _ in range(3)]

    types = [TensorType(torch.float16, 2, 1, 16)] * 3
    with job.compiling():
        kernels = {name: CompiledEntry(entry, types) for name, entry in entries.items()}
    a, b, d = make()
    exact = a.float() @ b.float().T
    for name, kernel in kernels.items():
        kernel(a, b, d.zero_())
        if not (error := ((d - exact).norm() / exact.norm()).item()) < 2**-11:
            raise Failure(f"{name} is wrong: the relative error is {error:.1e}.")
    seconds = median_seconds({**kernels, "cuBLAS": baselines.gemm}, make)
    return {name: 2 * side**3 / taken / 1e12 for name, taken in seconds.items()}


@cute.kernel
def _scalar_kernel(mA: cute.Tensor, mB: cute.Tensor, mD: cute.Tensor) -> None:
    """The tile and the direct loads of the one-warp matmul, with ordinary multiply-adds."""
    column, row, _ = cute.arch.thread_idx()
    m, n, _ = cute.arch.block_idx()
    row, column = 16 * m + row, 8 * n + column
    total = Float32(0)
    for k in range(mA.shape[1]):
        total += mA[row, k].to(Float32) * mB[column, k].to(Float32)
    mD[row, column] = total.to(mD.element_type)


@cute.jit
def _scalar(mA: cute.Tensor, mB: cute.Tensor, mD: cute.Tensor, stream: CUstream) -> None:
    grid = (mD.shape[0] // 16, mD.shape[1] // 8, 1)
    _scalar_kernel(mA, mB, mD).launch(grid=grid, block=(8, 16, 1), stream=stream)
