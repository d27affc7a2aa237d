"""What epilogues share. A *slab* is one consumer's 64 rows of a tile; it is cut into *subtiles*."""

from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
from cutlass import Boolean, Constexpr, Float32, Int32
from cutlass.cute.nvgpu import cpasync

from cutecamp_kernels.hopper.config import WARP, WARPGROUP, WGMMA_M, GemmConfig
from cutecamp_kernels.hopper.scheduler import Work


def slab(matrix: cute.Tensor, config: GemmConfig, work: Work, consumer: Int32) -> cute.Tensor:
    """The (64, tile_n) part of an (M, N) matrix that this consumer's accumulator covers."""
    where = (work.m * config.consumers + consumer, work.n)
    return cute.local_tile(matrix, (WGMMA_M, config.tile_n), where)


def thread_in_consumer() -> Int32:
    return cute.arch.thread_idx()[0] % WARPGROUP


def is_issuer() -> Boolean:
    """True in the consumer's first warp, which issues its TMA stores and waits for them."""
    return cute.arch.make_warp_uniform(thread_in_consumer() // WARP) == 0


@dataclass(frozen=True)
class TmaSubtiles:
    """An (M, N) matrix that TMA loads or stores a subtile at a time."""

    config: Constexpr[GemmConfig]
    atom: cute.CopyAtom
    tensor: cute.Tensor

    @classmethod
    def create(
        cls,
        config: GemmConfig,
        op: cpasync.CopyBulkTensorTileG2SOp | cpasync.CopyBulkTensorTileS2GOp,
        matrix: cute.Tensor,
        smem_layout: cute.ComposedLayout,  # (64, store_n, buffer)
    ) -> "TmaSubtiles":
        buffer = cute.slice_(smem_layout, (None, None, 0))
        atom, tensor = cpasync.make_tiled_tma_atom(op, matrix, buffer, (WGMMA_M, config.store_n))
        return cls(config, atom, tensor)

    @property
    def dtype(self) -> type[cutlass.Numeric]:
        return self.atom.value_type  # type: ignore[no-any-return]

    def partition(
        self, buffers: cute.Tensor, work: Work, consumer: Int32
    ) -> tuple[cute.Tensor, cute.Tensor]:
        """What `cute.copy` takes: the buffers, (TMA, buffer), and the slab, (TMA, subtile)."""
        whole = slab(self.tensor, self.config, work, consumer)
        in_smem, in_gmem = cpasync.tma_partition(
            self.atom,
            0,
            cute.make_layout(1),
            cute.group_modes(buffers, 0, 2),
            cute.zipped_divide(whole, (WGMMA_M, self.config.store_n)),
        )
        return in_smem, in_gmem


@dataclass(frozen=True)
class DirectSource:
    """α·acc + β·C, with each thread fetching its own elements of C from global memory."""

    config: Constexpr[GemmConfig]
    mC: cute.Tensor
    alpha: Float32
    beta: Float32
    tiled_mma: cute.TiledMma

    @cute.jit
    def apply(self, acc: cute.Tensor, work: Work, consumer: Int32) -> None:
        """In place. C is not read if β is 0."""
        mine, pair = self.tiled_mma.get_slice(thread_in_consumer()), cute.make_layout(2)
        coordinates = cute.make_identity_tensor(self.mC.shape)
        tCcC = mine.partition_C(slab(coordinates, self.config, work, consumer))
        tCgC = mine.partition_C(slab(self.mC, self.config, work, consumer))
        tCrC = cute.make_rmem_tensor(acc.shape, self.mC.element_type)
        in_gmem, in_registers = cute.logical_divide(tCgC, pair), cute.logical_divide(tCrC, pair)
        if self.beta != 0:
            tCrC.fill(0)
            for i in cutlass.range_constexpr(cute.size(acc) // 2):
                if cute.elem_less(tCcC[2 * i], self.mC.shape):
                    cute.autovec_copy(in_gmem[None, i], in_registers[None, i])
            acc.store(self.alpha * acc.load() + self.beta * tCrC.load().to(Float32))
        else:
            acc.store(self.alpha * acc.load())
