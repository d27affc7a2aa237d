"""Lab 3.2's epilogue as a model: two warps fill a ring of buffers, and warp 0 stores them."""

from functools import partial

from cutecamp_tools.pipeline_checker import Kernel, arch, smem, tma


def store_pipeline(stages: int, subtiles: int) -> Kernel:
    sD = smem.buffers("sD", stages, parts=2)

    def sync() -> None:
        arch.barrier(barrier_id=1, number_of_threads=64)

    def warp(me: int) -> None:
        for step in range(subtiles):
            stage, data = step % stages, f"D{step}"
            # One step of the protocol, for this warp. About 9 lines.
            ### BEGIN SOLUTION
            if me == 0:
                arch.cp_async_bulk_wait_group(stages - 1, read=True)
            sync()
            smem.write(sD[stage, me], data)
            arch.fence_proxy("async.shared", space="cta")
            sync()
            if me == 0:
                tma.store(sD[stage], data)
                arch.cp_async_bulk_commit_group()
            ### END SOLUTION
        # The tail. 1 line.
        ### BEGIN SOLUTION
        arch.cp_async_bulk_wait_group(0, read=True)
        ### END SOLUTION

    return Kernel({f"warp {me}": partial(warp, me) for me in range(2)})
