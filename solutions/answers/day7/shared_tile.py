"""Shared tiles: a shape and an element type settle the whole layout, swizzle included."""

from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
from cutlass import Int32

Shape = tuple[int, int]


def tile_layout(shape: Shape, dtype: type[cutlass.Numeric]) -> cute.ComposedLayout:
    """A swizzle of byte addresses, around a layout from (row, column) to elements."""
    rows, columns = shape
    row_bytes = columns * dtype.width // 8
    if rows < 8 or rows % 8 or row_bytes < 32 or row_bytes % 32:
        raise ValueError(
            f"A shared tile needs a multiple of 8 rows, each a multiple of 32 bytes. "
            f"This one has {rows} rows of {row_bytes} bytes."
        )
    # About 6 lines.
    ### BEGIN SOLUTION
    panel_bytes = next(width for width in (128, 64, 32) if row_bytes % width == 0)
    swizzle = cute.make_swizzle({128: 3, 64: 2, 32: 1}[panel_bytes], 4, 3)
    width = panel_bytes * 8 // dtype.width
    panels = cute.make_layout((rows, (width, columns // width)), stride=(width, (1, rows * width)))
    return cute.make_composed_layout(swizzle, 0, panels)
    ### END SOLUTION


@dataclass(frozen=True)
class SharedTile:
    tensor: cute.Tensor  # (row, column)

    @classmethod
    def at(cls, pointer: cute.Pointer, shape: Shape) -> "SharedTile":
        """The tile that starts at `pointer`, which is aligned to 1,024 bytes."""
        layout = tile_layout(shape, pointer.dtype)
        return cls(cute.make_tensor(cute.recast_ptr(pointer, layout.inner), layout.outer))

    @property
    def shape(self) -> Shape:
        return cute.size(self.tensor, mode=[0]), cute.size(self.tensor, mode=[1])

    def rows(self, count: int, index: Int32 | int) -> "SharedTile":
        """Cut the tile into strips of `count` rows. This is a view of strip `index`."""
        if count < 8 or count % 8 or self.shape[0] % count:
            raise ValueError(
                f"Strips of {count} rows must be a multiple of 8 and fill {self.shape}"
            )
        if isinstance(index, int) and not 0 <= index < self.shape[0] // count:
            raise ValueError(f"A tile of {self.shape} has no strip {index} of {count} rows")
        # One line.
        ### BEGIN SOLUTION
        return SharedTile(cute.local_tile(self.tensor, (count, self.shape[1]), (index, 0)))
        ### END SOLUTION
