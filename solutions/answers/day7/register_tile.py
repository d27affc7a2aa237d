"""Register tiles: 64 rows, spread over a warpgroup in the way that WGMMA leaves its sums."""

from collections.abc import Callable
from dataclasses import dataclass

import cutlass.cute as cute
from cutlass import Float32, Int32

ROWS = 64
Combine = Callable[[Float32, Float32], Float32]


@dataclass(frozen=True)
class RegisterTile:
    """One thread's part of a tile of FP32. All 128 threads of a warpgroup make the same calls."""

    values: cute.Tensor  # (2 columns side by side, 2 rows 8 apart, groups of 8 columns)
    thread: Int32
    """0 to 127. Only `row_reduce` reads the hardware, so the rest also runs on a CPU."""

    @classmethod
    def zeros(cls, columns: int, thread: Int32) -> "RegisterTile":
        if columns % 8 or not 8 <= columns <= 256:
            raise ValueError(f"A register tile has 8, 16, … or 256 columns, not {columns}")
        values = cute.make_rmem_tensor((2, 2, columns // 8), Float32)
        values.fill(0.0)
        return cls(values, thread)

    @property
    def shape(self) -> tuple[int, int]:
        return ROWS, 8 * cute.size(self.values, mode=[2])

    def owned(self, tensor: cute.Tensor) -> cute.Tensor:
        """A view of this thread's elements of `tensor`, in the shape and order of `values`."""
        if (found := cute.product_each(tensor.shape)) != self.shape:
            raise ValueError(f"A register tile of {self.shape} does not match a tensor of {found}")
        # About 4 lines.
        ### BEGIN SOLUTION
        layout_tv = cute.make_layout(
            ((4, 8, 4), self.values.shape), stride=((2 * ROWS, 1, 16), (ROWS, 8, 8 * ROWS))
        )
        return cute.composition(tensor, layout_tv)[self.thread, (None, None, None)]
        ### END SOLUTION

    def load(self, source: cute.Tensor) -> None:
        self.values.store(self.owned(source).load().to(Float32))

    def store(self, target: cute.Tensor) -> None:
        converted = cute.make_rmem_tensor(self.values.shape, target.element_type)
        converted.store(self.values.load().to(target.element_type))
        cute.autovec_copy(converted, self.owned(target))

    def columns(self, count: int, index: int) -> "RegisterTile":
        """Cut the tile into strips of `count` columns. This is a view of strip `index`."""
        if (
            count < 8
            or count % 8
            or self.shape[1] % count
            or not 0 <= index * count < self.shape[1]
        ):
            raise ValueError(f"A tile of {self.shape} has no strip {index} of {count} columns")
        # No value moves. About 2 lines.
        ### BEGIN SOLUTION
        strip = cute.local_tile(self.values, (2, 2, count // 8), (0, 0, index))
        return RegisterTile(strip, self.thread)
        ### END SOLUTION

    def map(
        self, function: Callable[..., cute.TensorSSA], *others: "RegisterTile"
    ) -> "RegisterTile":
        """A new tile: `function` of this tile and `others`, element by element."""
        if any(other.shape != self.shape for other in others):
            raise ValueError(
                f"`map` needs tiles of one shape: {[t.shape for t in (self, *others)]}"
            )
        result = RegisterTile.zeros(self.shape[1], self.thread)
        result.values.store(function(*(tile.values.load() for tile in (self, *others))))
        return result

    def row_partials(self, combine: Combine) -> tuple[Float32, Float32]:
        """For each of this thread's two rows, upper first: its own values, folded into one."""
        # About 7 lines, with Python's own loops: they unroll.
        ### BEGIN SOLUTION
        partials = []
        for row in range(2):
            own = self.values[None, row, None]
            partial = own[0]
            for i in range(1, cute.size(own)):
                partial = combine(partial, own[i])
            partials.append(partial)
        return partials[0], partials[1]
        ### END SOLUTION

    def spread(self, upper: Float32, lower: Float32) -> "RegisterTile":
        """A new tile of this shape, which has one value all along each of this thread's rows."""
        # About 4 lines.
        ### BEGIN SOLUTION
        result = RegisterTile.zeros(self.shape[1], self.thread)
        for row, value in enumerate((upper, lower)):
            result.values[None, row, None].fill(value)
        return result
        ### END SOLUTION

    def row_reduce(self, combine: Combine) -> "RegisterTile":
        """A new tile, in which every element is the fold of its whole row."""
        totals = self.row_partials(combine)
        for distance in (1, 2):  # A row lies in four neighbouring lanes.
            upper, lower = (combine(x, cute.arch.shuffle_sync_bfly(x, distance)) for x in totals)
            totals = upper, lower
        return self.spread(*totals)
