"""The context inside a kernel. It serves `mma.sync` and WGMMA, whose accumulators lie alike.

Four neighbouring lanes, a *quad*, share their rows. Of every eight columns each lane holds two.
"""

from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
from cutlass import Boolean, Constexpr, Float32, Int32
from cutlass.cute import TensorSSA

from cutecamp_kernels.evt.context import Context, Pending, Reduce, clamp

_SAME_ROWS, _SAME_COLUMNS = (1, 2), (4, 8, 16)
"""Lanes whose numbers differ only in these bits hold the same rows, or the same columns."""


class DeviceContext(Context):
    def fetch(self, mX: cute.Tensor) -> Pending:
        if self._distinct(mX) == (1, self.shape[1]):
            return self._fetch_row(mX)
        rX = _vectors(self._distinct(mX), mX.element_type)
        (width, count, rows), (m, n) = rX.shape, self.problem
        for i in range(rows):
            for v in range(count):
                row, column = self._start(i, v, width)
                gX = _vector_at(mX, clamp(row, m - 1), clamp(column, n - width), width)
                cute.autovec_copy(gX, rX[None, v, i])
        return _Fetched(rX, self.shape)

    def store(self, mX: cute.Tensor, values: TensorSSA) -> None:
        rX = _vectors(self.shape, mX.element_type)
        _as_fragment(rX).store(self._to_store(mX, values))
        rX = _exchanged(rX)
        width, count, rows = rX.shape
        for i in range(rows):
            for v in range(count):
                place = self._start(i, v, width)
                inside = cute.elem_less(place, self.problem)
                _copy_if(inside, rX[None, v, i], _vector_at(mX, *place, width))

    def combine(self, mX: cute.Tensor, op: Reduce, partial: TensorSSA | Float32) -> None:
        rX = self._to_combine(mX, partial)
        rows, columns = rX.shape
        values, first, leader = [rX[i] for i in range(rows * columns)], Int32(0), Boolean(True)
        for bit in _SAME_ROWS * (columns == 1) + _SAME_COLUMNS * (rows == 1):
            upper = cute.arch.lane_idx() & bit != 0
            if half := len(values) // 2:  # Two lanes split the work, and each merges one half.
                pairs = list(zip(values[:half], values[half:], strict=True))
                kept = [_choose(upper, high, low) for low, high in pairs]
                sent = [_choose(upper, low, high) for low, high in pairs]
                first += Int32(upper) * half
            else:  # Both merge the one value left, and the lower speaks for them.
                kept = sent = values
                leader &= cute.arch.lane_idx() & bit == 0
            received = (cute.arch.shuffle_sync_bfly(value, bit) for value in sent)
            values = list(map(op.merge, kept, received))
        for i, value in enumerate(values):
            # Only a dimension that the result keeps has an edge.
            row = self._coordinates[first + i, 0][0] if rows > 1 else 0
            column = self._coordinates[0, first + i][1] if columns > 1 else 0
            wanted = leader & cute.elem_less((row, column), self.problem)
            _atomic_if(wanted, op, cute.domain_offset((row, column), mX).iterator, value)

    def _fetch_row(self, mX: cute.Tensor) -> Pending:
        """All the quads of a warp want the same pairs, so each loads only one block's."""
        block = cute.arch.lane_idx() // 4 % (self.shape[1] // 2)
        column = clamp(self._coordinates[0, 2 * block][1], self.problem[1] - 2)
        rX = cute.make_rmem_tensor(2, mX.element_type)
        cute.autovec_copy(_vector_at(mX, Int32(0), column, 2), rX)
        return _FetchedRow(rX, self.shape)

    def _start(self, i: int, vector: int, width: int) -> tuple[Int32, Int32]:
        """Where this thread's access number `vector` to the fragment's row `i` begins."""
        row, column = self._coordinates[i, vector * width]
        if width == 8:  # Lane q of the quad moves all of the q-th block of eight columns.
            to_next_block = self._coordinates[0, 2][1] - self._coordinates[0, 0][1]
            column += cute.arch.lane_idx() % 4 * (to_next_block - 2)
        return Int32(row), Int32(column)


@dataclass(frozen=True)
class _Fetched:
    """Nothing touches the registers until `load`, so until then the thread does not wait."""

    rX: cute.Tensor
    shape: tuple[int, int]

    def load(self) -> TensorSSA:
        return _as_fragment(_exchanged(self.rX)).load().broadcast_to(self.shape)


class _FetchedRow(_Fetched):
    def load(self) -> TensorSSA:
        row = cute.make_rmem_tensor(self.shape[1], self.rX.element_type)
        mine, pairs = _as_pairs(self.rX)[0], _as_pairs(row)
        for block in range(cute.size(pairs)):
            pairs[block] = cute.arch.shuffle_sync(mine, 4 * block + cute.arch.lane_idx() % 4)
        return row.load().reshape((1, self.shape[1])).broadcast_to(self.shape)


def _as_pairs(rX: cute.Tensor) -> cute.Tensor:
    """The same registers, with two neighbours as one integer that a shuffle can carry."""
    pair = {8: cutlass.Int16, 16: Int32, 32: cutlass.Int64}[rX.element_type.width]
    return cute.recast_tensor(rX, pair)


def _vectors(shape: tuple[int, int], dtype: type[cutlass.Numeric]) -> cute.Tensor:
    """Registers for a fragment, (width, vector, row). A quad's access fills whole sectors."""
    rows, columns = shape
    width = min(columns, 2 if dtype.width == 32 else 8)
    return cute.make_rmem_tensor((width, columns // width, rows), dtype)


def _as_fragment(rX: cute.Tensor) -> cute.Tensor:
    width, count, rows = rX.shape
    layout = cute.make_layout((rows, width * count), stride=(width * count, 1))
    return cute.make_tensor(rX.iterator, layout)


def _vector_at(mX: cute.Tensor, row: Int32, column: Int32, width: int) -> cute.Tensor:
    start = cute.domain_offset((row, cute.assume(column, divby=width)), mX).iterator
    return cute.make_tensor(start, cute.make_layout(width))


def _exchanged(rX: cute.Tensor) -> cute.Tensor:
    """From eight adjacent columns per lane to a pair from each of four blocks, or back.

    That is the transpose of a 4 × 4 matrix of pairs, whose rows are the lanes of a quad.
    """
    if rX.shape[0] != 8:
        return rX
    result = cute.make_rmem_tensor(rX.shape, rX.element_type)
    before, after = _as_pairs(rX), _as_pairs(result)
    pairs = [before[i] for i in range(cute.size(before))]
    for bit in _SAME_ROWS:
        upper = cute.arch.lane_idx() & bit != 0
        for i in (i for i in range(len(pairs)) if not i & bit):
            low, high = pairs[i], pairs[i + bit]
            got = cute.arch.shuffle_sync_bfly(_choose(upper, low, high), bit)
            pairs[i], pairs[i + bit] = _choose(upper, got, low), _choose(upper, high, got)
    for i, value in enumerate(pairs):
        after[i] = value
    return result


def _choose(condition: Boolean, a: cutlass.Numeric, b: cutlass.Numeric) -> cutlass.Numeric:
    return a.dtype(cutlass.select_(condition, a, b))


@cute.jit
def _copy_if(wanted: Boolean, source: cute.Tensor, destination: cute.Tensor) -> None:
    if wanted:
        cute.autovec_copy(source, destination)


@cute.jit
def _atomic_if(wanted: Boolean, op: Constexpr[Reduce], to: cute.Pointer, value: Float32) -> None:
    if wanted:
        _atomic(op, to, value)


def _atomic(op: Reduce, to: cute.Pointer, value: Float32) -> None:
    if op is Reduce.SUM:
        cute.arch.atomic_add(to, value)
    elif op is Reduce.MAX:
        cute.arch.atomic_fmax(to, value)
    else:
        # These atomics compare bits: a NaN is the smallest value only if its sign is set.
        lowest_nan = Int32(-1).bitcast(Float32)
        cute.arch.atomic_fmin(to, _choose(value == value, value, lowest_nan))
