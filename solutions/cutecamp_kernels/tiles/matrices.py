"""Global memory as a grid of tiles, with the TMA descriptor that moves one."""

from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
from cutlass import Constexpr, Int32
from cutlass.cute.nvgpu import cpasync
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.config import SWIZZLE_ALIGNMENT
from cutecamp_kernels.tiles.shared import Shape, SharedTile, tile_layout


@dataclass(frozen=True)
class TiledMatrix:
    """A row-major matrix, cut into tiles of one shape. Make it on the host."""

    atom: cute.CopyAtom
    tensor: cute.Tensor
    """TMA's coordinates, (row, column)."""
    tile: Constexpr[Shape]

    @classmethod
    def source(cls, matrix: cute.Tensor, tile: Shape) -> "TiledMatrix":
        """To load from. What lies past the matrix's edge arrives as zeros."""
        return cls._create(cpasync.CopyBulkTensorTileG2SOp(), matrix, tile)

    @classmethod
    def target(cls, matrix: cute.Tensor, tile: Shape) -> "TiledMatrix":
        """To store to. What lies past the matrix's edge is dropped."""
        return cls._create(cpasync.CopyBulkTensorTileS2GOp(), matrix, tile)

    @classmethod
    def _create(cls, op: cpasync.TmaCopyOp, matrix: cute.Tensor, tile: Shape) -> "TiledMatrix":
        stride = matrix.stride[-1]
        if cute.rank(matrix) != 2 or not isinstance(stride, int) or stride != 1:
            raise ValueError("A TiledMatrix needs a matrix whose rows are contiguous")
        if tile[0] > 256:
            raise ValueError(f"TMA's box has at most 256 rows, and this tile has {tile[0]}")
        layout = tile_layout(tile, matrix.element_type)
        atom, tensor = cpasync.make_tiled_tma_atom(op, matrix, layout, tile)
        return cls(atom, tensor, tile)

    @property
    def dtype(self) -> type[cutlass.Numeric]:
        return self.atom.value_type  # type: ignore[no-any-return]

    @property
    def tile_bytes(self) -> int:
        return int(self.tile[0] * self.tile[1] * self.dtype.width // 8)

    @property
    def room(self) -> int:
        """Bytes of shared memory from one of its tiles to the next."""
        return -(-self.tile_bytes // SWIZZLE_ALIGNMENT) * SWIZZLE_ALIGNMENT

    def count(self, mode: int) -> Int32:
        """Tiles down (mode 0) or across (mode 1), ragged ones included."""
        return Int32(cute.ceil_div(cute.size(self.tensor, mode=[mode]), self.tile[mode]))

    def allocate(self, smem: SmemAllocator, tiles: int = 1) -> cute.Pointer:
        """Shared memory for some of its tiles. `shared` picks one."""
        return cute.recast_ptr(
            smem.allocate(tiles * self.room, SWIZZLE_ALIGNMENT), dtype=self.dtype
        )

    def shared(self, allocated: cute.Pointer, index: Int32 | int = 0) -> SharedTile:
        pointer = allocated + index * (self.room * 8 // self.dtype.width)
        return SharedTile.at(pointer.align(SWIZZLE_ALIGNMENT), self.tile)

    def require(self, tile: SharedTile) -> None:
        """Refuse a shared tile that this matrix's descriptor does not describe."""
        expected = tile_layout(self.tile, self.dtype).outer
        if tile.tensor.element_type is not self.dtype or tile.tensor.layout != expected:
            raise ValueError(
                f"This matrix moves whole {self.dtype} tiles of {self.tile}, and was given a "
                f"{tile.tensor.element_type} tile laid out as {tile.tensor.layout}"
            )
