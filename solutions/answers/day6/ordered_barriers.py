"""Ping-pong's protocol: two consumers take turns at one ring, and at one store buffer."""

from functools import partial

from cutecamp_tools.pipeline_checker import Kernel, arch, exclusive, smem, tma, warpgroup

BYTES = 16384
MAINLOOP, EPILOGUE = 0, 1


def ping_pong(tiles: int, k_blocks: int, stages: int) -> Kernel:
    full, empty = smem.mbarriers("full", stages), smem.mbarriers("empty", stages)
    sA, sD = smem.buffers("sA", stages, BYTES), smem.buffers("sD", 1)
    order = smem.mbarriers("mainloop order", 2), smem.mbarriers("epilogue order", 2)

    def setup() -> None:
        for stage in range(stages):
            arch.mbarrier_init(full + stage, 1)
            arch.mbarrier_init(empty + stage, 4)  # The four warps of one consumer.
        # Initialize the four barriers of `order`. 3 lines.
        ### BEGIN SOLUTION
        for barriers in order:
            for who in range(2):
                arch.mbarrier_init(barriers + who, 128)
        ### END SOLUTION

    def wait_turn(section: int, tile: int) -> None:
        # Return once the other consumer has passed on the turn of `tile - 1`. 1 line.
        ### BEGIN SOLUTION
        arch.mbarrier_wait(order[section] + tile % 2, (tile + 3) // 2 % 2)
        ### END SOLUTION

    def pass_turn(section: int, tile: int) -> None:
        # 1 line.
        ### BEGIN SOLUTION
        arch.mbarrier_arrive(order[section] + (tile + 1) % 2)
        ### END SOLUTION

    def consumer(me: int) -> None:
        for tile in range(me, tiles, 2):
            # All that the consumer does with this tile. About 9 lines.
            ### BEGIN SOLUTION
            steps = range(tile * k_blocks, (tile + 1) * k_blocks)
            wait_turn(MAINLOOP, tile)
            issue(tile, steps)
            pass_turn(MAINLOOP, tile)
            finish(steps)
            wait_turn(EPILOGUE, tile)
            store(tile)
            store_tail()
            pass_turn(EPILOGUE, tile)
            ### END SOLUTION

    def issue(tile: int, steps: range) -> None:
        """Multiply the tile's K blocks, and leave the last one in flight."""
        with exclusive("mainloop", turn=tile):
            for k, step in enumerate(steps):
                arch.mbarrier_wait(full + step % stages, step // stages % 2)
                warpgroup.mma({sA[step % stages]: f"A{tile}.{k}"})
                warpgroup.commit_group()
                warpgroup.wait_group(1)
                if k > 0:
                    release(step - 1)

    def finish(steps: range) -> None:
        warpgroup.wait_group(0)
        release(steps[-1])

    def release(step: int) -> None:
        with arch.elect_one():
            arch.mbarrier_arrive(empty + step % stages)

    def store(tile: int) -> None:
        with exclusive("epilogue", turn=tile):
            smem.write(sD[0], f"D{tile}")
            arch.fence_proxy("async.shared", space="cta")
            tma.store(sD[0], f"D{tile}")
            arch.cp_async_bulk_commit_group()

    def store_tail() -> None:
        arch.cp_async_bulk_wait_group(0, read=True)

    def producer() -> None:
        for step in range(tiles * k_blocks):
            stage, (tile, k) = step % stages, divmod(step, k_blocks)
            arch.mbarrier_wait(empty + stage, (step // stages + 1) % 2)
            with arch.elect_one():
                arch.mbarrier_arrive_and_expect_tx(full + stage, BYTES)
            tma.load(f"A{tile}.{k}", sA[stage], tma_bar_ptr=full + stage)

    consumers = {"ping": partial(consumer, 0), "pong": partial(consumer, 1)}
    return Kernel({"producer": producer, **consumers}, setup, threads={"ping": 128, "pong": 128})
