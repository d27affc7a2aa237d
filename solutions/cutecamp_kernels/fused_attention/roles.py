"""The kernel round a consumer's loop: shared memory, the roles, the tiles and the store."""

from collections.abc import Callable
from dataclasses import replace

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Int32, Uint32
from cutlass.memory import SmemAllocator

from cutecamp_kernels.fused_attention.config import AttentionConfig
from cutecamp_kernels.fused_attention.consumer import Consumer, Turns, output_mma
from cutecamp_kernels.fused_attention.loader import Loader, permute
from cutecamp_kernels.fused_attention.scheduler import Tile, TileScheduler
from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.pipeline import TmaPipeline
from cutecamp_kernels.hopper.scheduler import Work
from cutecamp_kernels.launch import sm_count

Attend = Callable[[Consumer, TmaPipeline, TmaPipeline, Turns, Uint32, Int32], cute.Tensor]


def launch(
    attend: Attend,
    config: AttentionConfig,
    mQ: cute.Tensor,
    mK: cute.Tensor,
    mV: cute.Tensor,
    mO: cute.Tensor,
    stream: CUstream,
    mLengths: cute.Tensor | None = None,
    mLogSums: cute.Tensor | None = None,
) -> None:
    """Launch the kernel whose consumers call `attend` for each tile.

    If `config.ragged`, `mLengths` may give the keys of each batch entry, and `mO` may have several
    heads for each of Q's. The keys are then split among them, for `merge` to put together.
    """
    splits = mO.shape[1] // mQ.shape[1] if config.ragged else 1
    problem = (*mQ.shape[:3], mK.shape[2])
    scheduler = TileScheduler.create(config, problem, sm_count(), mLengths, splits)
    loader = Loader.create(config, mQ, mK, mV)
    size = config.head_size
    columns = size if config.one_store and mO.element_type.width == 16 else 64
    store = GemmConfig(config.tile_m, size, store_n=columns, store_stages=size // columns)
    mma = output_mma(config, mV.element_type)
    epilogue = TmaStoreEpilogue.create(store, permute(mO, 2, 3, 1, 0), mma)
    attention_kernel(attend, scheduler, loader, epilogue, mLogSums).launch(
        grid=scheduler.grid(),
        block=(config.threads, 1, 1),
        min_blocks_per_mp=1,
        stream=stream,
        use_pdl=config.early,
    )


@cute.kernel
def attention_kernel(
    attend: Constexpr[Attend],
    scheduler: TileScheduler,
    loader: Loader,
    epilogue: TmaStoreEpilogue,
    mLogSums: cute.Tensor | None,
) -> None:
    config = loader.config
    block = cute.arch.block_idx()[0]
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    smem = SmemAllocator()
    sO = epilogue.allocate(smem)
    storage = loader.allocate(smem)
    if cutlass.const_expr(config.early):
        # Nothing above touches a tensor. Even the first tile must wait, as it reads the lengths.
        cute.arch.griddepcontrol_wait()
        cute.arch.griddepcontrol_launch_dependents()

    step = Uint32(0)
    tile = scheduler.first_tile(block)
    if warp < 4:
        cute.arch.setmaxregister_decrease(config.registers[0])
        if warp == 0:
            while tile.valid:
                loader.load(storage, tile, step)
                step += Uint32(tile.blocks)
                tile = scheduler.next_tile(tile, block)
    else:
        cute.arch.setmaxregister_increase(config.registers[1])
        index = warp // 4 - 1
        turns = Turns(config, index)
        turns.open()
        while tile.valid:
            consumer = Consumer.begin(config, storage, tile, index, scheduler.visibility, mLogSums)
            out = attend(consumer, storage.k_ring, storage.v_ring, turns, step, tile.blocks)
            consumer.end(storage, tile)
            _store(epilogue, sO, out, tile, index)
            step += Uint32(tile.blocks)
            tile = scheduler.next_tile(tile, block)
        epilogue.store_tail()


def _store(
    epilogue: TmaStoreEpilogue, sO: cute.Tensor, out: cute.Tensor, tile: Tile, index: Int32
) -> None:
    """To the GEMM's epilogue, one head's output is a matrix that is one tile wide."""
    one_head = replace(epilogue, mD=epilogue.mD[None, None, tile.part, tile.batch])
    zero = Int32(0)
    one_head.store(sO, out, Work(tile.valid, tile.m, zero, zero, zero, zero), index)
