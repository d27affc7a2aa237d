"""Trees on the CPU, in the DSL's host mode: a warpgroup's threads take turns at each tile."""

from collections.abc import Mapping
from typing import Any

import cutlass.cute as cute
from cutlass import Constexpr, Float32, Int32
from cutlass.cute import TensorSSA

from cutecamp_kernels.evt.context import Context, Pending, Reduce, clamp
from cutecamp_kernels.evt.node import Node, store_to, walk

TILE = 64, 128
THREADS = 128
FRAGMENT_COLUMNS = 16
OWNERS = ((4, 8, 4), ((2, 2, 16), 1, 1)), ((128, 1, 16), ((64, 8, 512), 0, 0))
"""WGMMA's accumulator layout: from (thread, value) to a place in the column-major tile."""


class HostContext(Context):
    """With one thread at a time, plain loads and stores do everything."""

    def fetch(self, mX: cute.Tensor) -> Pending:
        self._distinct(mX)
        rX = cute.make_rmem_tensor(self.shape, mX.element_type)
        _read(mX, self._coordinates, rX)
        return rX  # type: ignore[no-any-return]

    def store(self, mX: cute.Tensor, values: TensorSSA) -> None:
        rX = cute.make_rmem_tensor(self.shape, mX.element_type)
        rX.store(self._to_store(mX, values))
        _write(mX, self._coordinates, rX)

    def combine(self, mX: cute.Tensor, op: Reduce, partial: TensorSSA | Float32) -> None:
        _merge(mX, self._coordinates, self._to_combine(mX, partial), op.merge)


def run(
    tree: Node, mAcc: cute.Tensor, mD: cute.Tensor | None, arguments: Mapping[str, Any]
) -> None:
    """mD = tree(mAcc), where `mAcc` is a finished product in FP32."""

    def one_thread(top: Int32, left: Int32, thread: Int32) -> None:
        owners = cute.make_layout(OWNERS[0], stride=OWNERS[1])
        cD = cute.domain_offset((top, left), cute.make_identity_tensor(TILE))
        tCcD = cute.composition(cD, owners)[thread, (None, None, None)]
        acc = cute.make_rmem_tensor(tCcD.shape, Float32)
        acc.fill(float("nan"))
        subtiles = HostContext._of_tile(mAcc.shape, arguments, acc, tCcD, FRAGMENT_COLUMNS)
        walk(tree, subtiles, 1, lambda: _take(mAcc, tCcD, acc), store_to(mD))

    _for_each_thread(one_thread, *map(Int32, mAcc.shape))


@cute.jit
def _for_each_thread(body: Constexpr[Any], m: Int32, n: Int32) -> None:
    for top in range(0, m, TILE[0]):
        for left in range(0, n, TILE[1]):
            for thread in range(THREADS):
                body(top, left, thread)


@cute.jit
def _take(mAcc: cute.Tensor, cX: cute.Tensor, acc: cute.Tensor) -> None:
    """As in a real mainloop, the product's padding is zero."""
    for i in range(cute.size(acc)):
        acc[i] = Float32(0)
        if cute.elem_less(cX[i], mAcc.shape):
            acc[i] = mAcc[cX[i]]


@cute.jit
def _read(mX: cute.Tensor, cX: cute.Tensor, rX: cute.Tensor) -> None:
    for i in range(cute.size(rX)):
        row, column = cX[i]
        rX[i] = mX[clamp(row, mX.shape[0] - 1), clamp(column, mX.shape[1] - 1)]


@cute.jit
def _write(mX: cute.Tensor, cX: cute.Tensor, rX: cute.Tensor) -> None:
    for i in range(cute.size(rX)):
        if cute.elem_less(cX[i], mX.shape):
            mX[cX[i]] = rX[i]


@cute.jit
def _merge(mX: cute.Tensor, cX: cute.Tensor, rX: cute.Tensor, merge: Constexpr[Any]) -> None:
    rows, columns = rX.shape
    for i in range(rows):
        for j in range(columns):
            # As on the device, only a dimension that the result keeps has an edge.
            place = cX[i, j][0] * (rows > 1), cX[i, j][1] * (columns > 1)
            if cute.elem_less(place, mX.shape):
                mX[place] = merge(mX[place], rX[i, j])
