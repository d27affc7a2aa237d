"""One ring for both C and D: TMA fills a buffer, two warps rewrite it, and TMA stores it."""

from functools import partial

from cutecamp_tools.pipeline_checker import Kernel, arch, smem, tma

BYTES = 4096


def buffer_reuse(stages: int, subtiles: int, lag: int) -> Kernel:
    ring = smem.buffers("ring", stages, BYTES, parts=2)
    full, empty = smem.mbarriers("full", stages), smem.mbarriers("empty", stages)

    def sync() -> None:
        arch.barrier(barrier_id=1, number_of_threads=64)

    def setup() -> None:
        # Initialize every mbarrier. Who arrives on each, and how often? 3 lines.
        ### BEGIN SOLUTION
        for stage in range(stages):
            arch.mbarrier_init(full + stage, 1)
            arch.mbarrier_init(empty + stage, 1)
        ### END SOLUTION

    def loader() -> None:
        for step in range(subtiles):
            stage, lap = step % stages, step // stages
            # Acquire the stage, and load f"C{step}" into it. About 4 lines.
            ### BEGIN SOLUTION
            arch.mbarrier_wait(empty + stage, (lap + 1) % 2)
            with arch.elect_one():
                arch.mbarrier_arrive_and_expect_tx(full + stage, BYTES)
            tma.load(f"C{step}", ring[stage], tma_bar_ptr=full + stage)
            ### END SOLUTION

    def warp(me: int) -> None:
        for step in range(subtiles):
            stage, lap = step % stages, step // stages
            # Read this warp's part of f"C{step}", and replace it with f"D{step}". Warp 0 stores
            # the stage, and releases the one that is `lag` steps behind. About 12 lines.
            ### BEGIN SOLUTION
            arch.mbarrier_wait(full + stage, lap % 2)
            smem.read(ring[stage, me], f"C{step}")
            smem.write(ring[stage, me], f"D{step}")
            arch.fence_proxy("async.shared", space="cta")
            sync()
            if me == 0:
                tma.store(ring[stage], f"D{step}")
                arch.cp_async_bulk_commit_group()
                arch.cp_async_bulk_wait_group(lag, read=True)
                if step >= lag:
                    with arch.elect_one():
                        arch.mbarrier_arrive(empty + (step - lag) % stages)
            ### END SOLUTION
        arch.cp_async_bulk_wait_group(0, read=True)

    warps = {f"warp {me}": partial(warp, me) for me in range(2)}
    return Kernel({"loader": loader, **warps}, setup)
