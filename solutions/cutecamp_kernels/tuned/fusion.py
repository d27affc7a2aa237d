"""`linear`'s bias and activation, as a tree on the way to the TMA store."""

import operator
from dataclasses import dataclass
from typing import Any

import cutlass.cute as cute
from cutlass import Constexpr, Int32
from cutlass.cute import TensorSSA

from cutecamp_kernels import evt
from cutecamp_kernels.evt.in_place import apply_tree
from cutecamp_kernels.hopper.config import WGMMA_M
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.scheduler import Work

ACTIVATIONS = {"relu": evt.relu, "gelu_tanh": evt.gelu_tanh, "silu": evt.silu}


def linear_tree(has_bias: bool, activation: str | None) -> evt.Node:
    tree: evt.Node = evt.AccFetch()
    if has_bias:
        tree = evt.Tree(evt.Compute(operator.add), tree, evt.RowBroadcast("bias"))
    return evt.Tree(evt.Compute(ACTIVATIONS[activation]), tree) if activation else tree


def vector_at(row: cute.Tensor, column: Int32, width: int) -> cute.Tensor:
    """`width` elements of a contiguous row, from a column that is a multiple of `width`."""
    return cute.make_tensor(row.iterator + cute.assume(column, divby=width), width)


@dataclass(frozen=True)
class Fusion:
    mBias: cute.Tensor | None
    activation: Constexpr[str | None]

    def around(self, store: TmaStoreEpilogue, tiled_mma: cute.TiledMma) -> Any:
        plain = self.mBias is None and self.activation is None
        return store if plain else FusedEpilogue(self, store, tiled_mma)

    def on_vector(self, sums: TensorSSA, column: Int32) -> TensorSSA:
        """For neighbours in a row: split-K's sums do not lie as an accumulator's do."""
        if self.mBias is not None:
            sums += vector_at(self.mBias, column, cute.size(sums.shape)).load().to(sums.dtype)
        return ACTIVATIONS[self.activation](sums) if self.activation else sums


@dataclass(frozen=True)
class FusedEpilogue:
    fusion: Fusion
    inner: TmaStoreEpilogue
    tiled_mma: cute.TiledMma

    def allocate(self, smem: Any) -> cute.Tensor:
        return self.inner.allocate(smem)

    def store(self, sD: cute.Tensor, acc: cute.Tensor, work: Work, consumer: Int32) -> None:
        config, mBias = self.inner.config, self.fusion.mBias
        tree = linear_tree(mBias is not None, self.fusion.activation)
        arguments = {} if mBias is None else {"bias": mBias}
        corner = work.m * config.tile_m + consumer * WGMMA_M, work.n * config.tile_n
        sums = cute.make_tensor(acc.iterator, self.tiled_mma.partition_shape_C(self._slab))
        apply_tree(tree, arguments, sums, self.tiled_mma, corner, self.inner.mD.shape)
        self.inner.store(sD, acc, work, consumer)

    def store_tail(self) -> None:
        self.inner.store_tail()

    @property
    def _slab(self) -> tuple[int, int]:
        return WGMMA_M, self.inner.config.tile_n
