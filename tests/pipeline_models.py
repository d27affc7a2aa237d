"""The protocols of the course's kernels, for the checker, with switches that break them."""

from functools import partial

from cutecamp_tools.pipeline_checker import Kernel, arch, exclusive, smem, tma, warpgroup

A_BYTES, B_BYTES = 16384, 32768
WARPS = 4


def mainloop(
    stages=2,
    k_blocks=5,
    consumers=2,
    cluster=1,
    producer_start=1,
    consumer_start=0,
    stage_bytes=A_BYTES + B_BYTES,
    in_flight=1,
    tail=True,
    release_to=None,
):
    """`cutecamp_kernels.hopper`: each block loads its own A, and multicasts its share of B."""
    full, empty = smem.mbarriers("full", stages), smem.mbarriers("empty", stages)
    sA = smem.buffers("sA", stages, A_BYTES)
    sB = smem.buffers("sB", stages, B_BYTES, parts=cluster)

    def blocks_to_tell():
        return [arch.block_idx_in_cluster()] if release_to == "self" else range(cluster)

    def setup():
        for stage in range(stages):
            arch.mbarrier_init(full + stage, 1)
            arch.mbarrier_init(empty + stage, consumers * WARPS * len(blocks_to_tell()))

    def wait_empty(step):
        arch.mbarrier_wait(empty + step % stages, (step // stages + producer_start) % 2)

    def producer():
        rank = arch.block_idx_in_cluster()
        for k in range(k_blocks):
            stage = k % stages
            wait_empty(k)
            with arch.elect_one():
                arch.mbarrier_arrive_and_expect_tx(full + stage, stage_bytes)
            tma.load(f"A{k}", sA[stage], tma_bar_ptr=full + stage)
            tma.load(f"B{k}", sB[stage, rank], tma_bar_ptr=full + stage, mcast_mask=2**cluster - 1)
        for ahead in range(stages if tail else 0):
            wait_empty(k_blocks + ahead)

    def release(step):
        with arch.elect_one():
            for block in blocks_to_tell():
                arch.mbarrier_arrive(empty + step % stages, block)

    def consumer():
        for k in range(k_blocks):
            stage = k % stages
            arch.mbarrier_wait(full + stage, (k // stages + consumer_start) % 2)
            warpgroup.mma({sA[stage]: f"A{k}", sB[stage]: f"B{k}"})
            warpgroup.commit_group()
            warpgroup.wait_group(in_flight)
            if k > 0:
                release(k - 1)
        warpgroup.wait_group(0)
        release(k_blocks - 1)

    names = [f"consumer {number}" for number in range(consumers)]
    roles = {"producer": producer} | dict.fromkeys(names, consumer)
    return Kernel(roles, setup, cluster, threads=dict.fromkeys(names, 128))


def ping_pong(order="mbarriers", tiles=4, k_blocks=2, stages=2, first=0):
    """Two consumers take alternate tiles, and take turns at the mainloop and at the epilogue."""
    full, empty = smem.mbarriers("full", stages), smem.mbarriers("empty", stages)
    turns, sA = smem.mbarriers("order", 4), smem.buffers("sA", stages, A_BYTES)

    def setup():
        for stage in range(stages):
            arch.mbarrier_init(full + stage, 1)
            arch.mbarrier_init(empty + stage, WARPS)
        for index in range(4):
            arch.mbarrier_init(turns + index, 128)

    def producer():
        for step in range(tiles * k_blocks):
            stage = step % stages
            arch.mbarrier_wait(empty + stage, (step // stages + 1) % 2)
            with arch.elect_one():
                arch.mbarrier_arrive_and_expect_tx(full + stage, A_BYTES)
            tma.load(f"A{step}", sA[stage], tma_bar_ptr=full + stage)

    def wait_turn(me, section, tile):
        if order == "mbarriers":  # CUTLASS's OrderedSequenceBarrier
            arch.mbarrier_wait(turns + 2 * section + me, (tile // 2 + (me == first)) % 2)
        elif order == "named" and tile > 0:
            arch.barrier(barrier_id=1 + 2 * section + me, number_of_threads=256)

    def pass_turn(me, section):
        if order == "mbarriers":
            arch.mbarrier_arrive(turns + 2 * section + (1 - me))
        elif order == "named":
            arch.barrier_arrive(barrier_id=1 + 2 * section + (1 - me), number_of_threads=256)

    def consumer(me):
        for tile in range(me, tiles, 2):
            wait_turn(me, 0, tile)
            with exclusive("mainloop", turn=tile):
                for step in range(tile * k_blocks, (tile + 1) * k_blocks):
                    arch.mbarrier_wait(full + step % stages, step // stages % 2)
                    warpgroup.mma({sA[step % stages]: f"A{step}"})
                    warpgroup.commit_group()
                    warpgroup.wait_group(0)
                    with arch.elect_one():
                        arch.mbarrier_arrive(empty + step % stages)
            pass_turn(me, 0)
            wait_turn(me, 1, tile)
            with exclusive("epilogue", turn=tile):
                pass
            pass_turn(me, 1)

    roles = {"producer": producer, "ping": partial(consumer, 0), "pong": partial(consumer, 1)}
    return Kernel(roles, setup, threads={"ping": 128, "pong": 128})


def staged_store(
    buffers=2, subtiles=4, pending=1, fence=True, commit=True, tail=True, syncs=(1, 2)
):
    """`TmaStoreEpilogue`, with two warps."""
    sD = smem.buffers("sD", buffers, parts=2)

    def warp(me):
        for subtile in range(subtiles):
            if me == 0:
                arch.cp_async_bulk_wait_group(pending, read=True)
            if 1 in syncs:
                arch.barrier(barrier_id=1, number_of_threads=64)
            smem.write(sD[subtile % buffers, me], f"D{subtile}")
            if fence:
                arch.fence_proxy("async.shared", space="cta")
            if 2 in syncs:
                arch.barrier(barrier_id=1, number_of_threads=64)
            if me == 0:
                tma.store(sD[subtile % buffers], f"D{subtile}")
                if commit:
                    arch.cp_async_bulk_commit_group()
        if tail:
            arch.cp_async_bulk_wait_group(0, read=True)

    return Kernel({f"warp {me}": partial(warp, me) for me in range(2)})
