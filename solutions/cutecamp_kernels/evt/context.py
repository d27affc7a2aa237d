"""All that a node knows of the kernel round it. `host.py` and `device.py` hold the two forms."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from enum import Enum
from typing import Any, Protocol, Self

import cutlass.cute as cute
from cutlass import Float32, Int32
from cutlass.cute import TensorSSA


class Reduce(Enum):
    """How a reduction merges values. As in PyTorch, a NaN wins."""

    SUM = cute.ReductionOp.ADD, 0.0
    MAX = cute.ReductionOp.MAX, -math.inf
    MIN = cute.ReductionOp.MIN, math.inf

    def __init__(self, kind: cute.ReductionOp, identity: float) -> None:
        self.kind = kind
        """The operation, as `TensorSSA.reduce` names it."""
        self.identity = identity
        """The value that changes no result."""

    def merge(self, a: Any, b: Any) -> Any:
        """Two FP32 numbers, or two fragments element by element."""
        if self is Reduce.SUM:
            return a + b
        return (cute.math.max if self is Reduce.MAX else cute.math.min)(a, b, propagate_nan=True)

    def __repr__(self) -> str:
        return self.name


class Pending(Protocol):
    """A fragment on its way from memory."""

    def load(self) -> TensorSSA:
        """Wait for it. The result has the shape `ctx.shape` and the tensor's own type."""


class Context(ABC):
    """One thread's view of one subtile.

    The thread holds a *fragment*: the elements where a few rows of the output cross a few of its
    columns. The subtiles of a tile have the same rows and different columns.

    `fetch`, `store` and `combine` take a tensor of shape `problem`. Its second stride is 1 or 0,
    and a stride of 0 makes a vector or a scalar look like a matrix.
    """

    def __init__(
        self,
        problem: tuple[Int32, Int32],
        arguments: Mapping[str, Any],
        subtile: int,
        acc: cute.Tensor,
        coordinates: cute.Tensor,
    ) -> None:
        self.problem = problem
        """(M, N)."""
        self.arguments = arguments
        """Each argument by name: a `cute.Tensor`, or a number."""
        self.subtile = subtile
        """Counts from 0 in each tile."""
        self.shape: tuple[int, int] = cute.product_each(acc.shape)
        """The rows and columns of a fragment."""
        self._acc = acc
        self._coordinates = coordinates

    def acc(self) -> TensorSSA:
        """The fragment of A·Bᵀ, in FP32. It exists only from `visit` on."""
        return self._acc.load().reshape(self.shape)

    def inside(self) -> TensorSSA:
        """True for the fragment's real elements, false for the padding past the matrix's edge."""
        (top, left), (down, across), (m, n) = self._coordinates[0, 0], self._offsets(), self.problem
        return (down < Int32(m - top)) & (across < Int32(n - left))

    def coordinates(self) -> tuple[TensorSSA, TensorSSA]:
        """Each element's row and its column in the output, as two fragments of Int32."""
        (top, left), (down, across) = self._coordinates[0, 0], self._offsets()
        return down + Int32(top), across + Int32(left)

    def _offsets(self) -> tuple[TensorSSA, TensorSSA]:
        """From the fragment's first element. They are constants, which take no registers."""
        top, left = self._coordinates[0, 0]
        down, across = (cute.make_rmem_tensor(self.shape, Int32) for _ in range(2))
        for i in range(self.shape[0]):
            down[i, None].fill(Int32(self._coordinates[i, 0][0] - top))
        for j in range(self.shape[1]):
            across[None, j].fill(Int32(self._coordinates[0, j][1] - left))
        return down.load(), across.load()

    def pairs(self, values: TensorSSA) -> tuple[TensorSSA, TensorSSA]:
        """A fragment's even columns and its odd ones. Neighbours always lie in one thread."""
        rows, columns = self.shape
        rX = cute.make_rmem_tensor((rows, 2, columns // 2), values.dtype)
        rX.store(values.reshape(rX.shape))
        return rX[None, 0, None].load(), rX[None, 1, None].load()

    def store_pairs(self, mX: cute.Tensor, values: TensorSSA) -> None:
        """Round one value for each of `pairs`, and write it to `mX`, of shape (M, N / 2)."""
        rows, pairs = shape = self.shape[0], self.shape[1] // 2
        if not isinstance(values, TensorSSA) or values.shape != shape:
            raise ValueError(f"`store_pairs` takes a TensorSSA of shape {shape}")
        rX = cute.make_rmem_tensor(shape, mX.element_type)
        rX.store(convert(values, mX.element_type))
        for i in range(rows):
            for j in range(pairs):
                row, column = self._coordinates[i, 2 * j]
                _put(mX, (Int32(row), Int32(column) >> 1), rX[i, j])

    @abstractmethod
    def fetch(self, mX: cute.Tensor) -> Pending:
        """Start loading the fragment of `mX`. Its padding may hold any value."""

    @abstractmethod
    def store(self, mX: cute.Tensor, values: TensorSSA) -> None:
        """Round a fragment to the type of `mX`, and write all of it but the padding."""

    @abstractmethod
    def combine(self, mX: cute.Tensor, op: Reduce, partial: TensorSSA | Float32) -> None:
        """Merge every thread's `partial` into what `mX`, in FP32, already holds.

        `partial` has one value per row of the fragment if the strides of `mX` are (1, 0), one per
        column if they are (0, 1), and is a single number if they are (0, 0).
        """

    @classmethod
    def _of_tile(
        cls,
        problem: tuple[Int32, Int32],
        arguments: Mapping[str, Any],
        acc: cute.Tensor,  # (MMA, MMA_M, MMA_N)
        coordinates: cute.Tensor,  # The same shape: where each accumulator lies in the output.
        columns: int,
    ) -> list[Self]:
        """A context for every `columns` columns of this thread's accumulators."""
        # Accumulators come in fours: two neighbours, then the two that lie eight rows below.
        down = cute.size(acc, mode=[1])
        shape = (2, down), (2, columns // 2), cute.size(acc) // (2 * down * columns)
        cut = cute.make_layout(shape, stride=((2, 4), (1, 4 * down), 2 * down * columns))
        acc, coordinates = cute.composition(acc, cut), cute.composition(coordinates, cut)
        return [
            cls(problem, arguments, i, acc[None, None, i], coordinates[None, None, i])
            for i in range(shape[2])
        ]

    def _distinct(self, mX: cute.Tensor) -> tuple[int, int]:
        """The fragment's shape, with a 1 wherever `mX` repeats itself."""
        strides = mX.stride
        if not isinstance(strides, tuple) or len(strides) != 2:
            raise ValueError("the context takes tensors of shape `ctx.problem`, with two modes")
        if not isinstance(strides[1], int) or strides[1] not in (0, 1):
            raise ValueError(f"the second stride must be 1 or 0, not {strides[1]}")
        repeats = isinstance(strides[0], int) and strides[0] == 0
        return 1 if repeats else self.shape[0], self.shape[1] if strides[1] else 1

    def _to_store(self, mX: cute.Tensor, values: TensorSSA) -> TensorSSA:
        if self._distinct(mX) != self.shape or values.shape != self.shape:
            raise ValueError("`store` takes a whole fragment, and a matrix with no stride of 0")
        return convert(values, mX.element_type)

    def _to_combine(self, mX: cute.Tensor, partial: TensorSSA | Float32) -> cute.Tensor:
        shape = self._distinct(mX)
        if not isinstance(partial, TensorSSA):
            partial = cute.full((1,), Float32(partial), Float32)
        if mX.element_type is not Float32 or partial.dtype is not Float32:
            raise ValueError("`combine` takes FP32 values, and an FP32 tensor")
        if cute.size(partial.shape) != math.prod(shape):
            raise ValueError(
                f"for strides {mX.stride}, `combine` takes {math.prod(shape)} partial results "
                f"from each thread, not {cute.size(partial.shape)}"
            )
        rX = cute.make_rmem_tensor(shape, Float32)
        rX.store(partial)
        return rX


@cute.jit
def _put(mX: cute.Tensor, place: tuple[Int32, Int32], value: Any) -> None:
    if cute.elem_less(place, mX.shape):
        mX[place] = value


def convert(values: TensorSSA, dtype: Any) -> TensorSSA:
    """By way of FP32: no instruction turns one narrow type into another."""
    return values if values.dtype is dtype else values.to(Float32).to(dtype)


def clamp(index: Int32, last: Int32) -> Int32:
    """Padding reads the matrix's edge instead, so that a load needs no branch."""
    return Int32(cute.math.min(Int32(index), Int32(last)))
