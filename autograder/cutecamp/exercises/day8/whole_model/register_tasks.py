"""Running a function of one thread's accumulator in the DSL's host mode, thread by thread."""

from typing import Any

import cutlass
import cutlass.cute as cute
import torch
from cutlass import Constexpr, Float32
from cutlass.cute.runtime import from_dlpack
from numpy.typing import NDArray

from cutecamp.errors import Failure
from cutecamp.worker import job


def gate_each_thread(held: NDArray[Any], group: int) -> NDArray[Any]:
    """`held` is (thread, value). So is the result, with half as many values."""
    sums = torch.tensor(held, dtype=torch.float32)
    results = torch.full((len(sums), sums.shape[1] // 2), torch.nan)
    with job.compiling():
        _each_thread(from_dlpack(sums), from_dlpack(results), group)
    return results.numpy()


@cute.jit
def _each_thread(mSums: cute.Tensor, mResults: cute.Tensor, group: Constexpr[int]) -> None:
    for thread in cutlass.range(mSums.shape[0]):
        _one_thread(mSums[thread, None], mResults[thread, None], group)


def _one_thread(gSums: cute.Tensor, gResults: cute.Tensor, group: int) -> None:
    count = cute.size(gSums)
    acc = cute.make_rmem_tensor(((2, 2, count // 4), 1, 1), Float32)
    for i in range(count):
        acc[i] = gSums[i]
    result = job.answer.gated(acc, group)
    if not isinstance(result, cute.Tensor):
        raise Failure(
            f"`gated` must return a tensor in registers, and returned a `{type(result).__name__}`. "
            "Make one with `cute.make_rmem_tensor`, and `store` the values in it."
        )
    if cute.size(result) != count // 2 or result.element_type is not Float32:
        raise Failure(
            f"From {count} sums `gated` must make {count // 2} values in FP32, and made "
            f"{cute.size(result)} in {result.element_type}."
        )
    for i in range(count // 2):
        gResults[i] = result[i]
