"""Tracing the answers of labs 2.2 and 2.3 that take layouts of the CuTe DSL. No GPU is needed."""

from collections.abc import Callable
from typing import Any

import cutlass
import cutlass.cute as cute

from cutecamp.errors import Failure
from cutecamp.worker import job
from cutecamp_tools.models import ownership

Plain = tuple[tuple[int, ...], tuple[int, ...]]


def tiled_copy(tile: Plain, dtype: str, threads: int) -> dict[str, Any]:
    """Who reads what in one pass of the answer's TiledCopy, and the bits in one instruction."""

    def inspect() -> dict[str, Any]:
        made = job.answer.make_copy(_layout(tile), getattr(cutlass, dtype), threads)
        if not isinstance(made, cute.TiledCopy):
            raise Failure(f"It returned a `{type(made).__name__}`, not a `cute.TiledCopy`.")
        if len(made.tiler_mn) != 2:
            raise Failure("The thread and value layouts must have two modes, as the tile has.")
        owned = ownership.of_copy(made)
        bits = cute.size(made.layout_src_tv) * made.value_type.width
        return {"shape": owned.shape, "elements": owned.elements, "bits": bits}

    return dict(_traced(inspect))


def descriptor_fields(function: str, arguments: tuple[Plain, Plain, int, int]) -> Any:
    gmem, tile, swizzle_bits, itemsize = arguments

    def call() -> Any:
        smem = cute.make_composed_layout(cute.make_swizzle(swizzle_bits, 4, 3), 0, _layout(tile))
        return getattr(job.answer, function)(_layout(gmem), smem, itemsize)

    return _traced(call)


def _layout(plain: Plain) -> cute.Layout:
    return cute.make_layout(plain[0], stride=plain[1])


def _traced(function: Callable[[], Any]) -> Any:
    results = []

    @cute.jit(preprocess=False)
    def trace() -> None:
        results.append(function())

    with job.compiling():
        trace()
    return results[0]
