"""A full barrier counts the bytes that arrive, whoever asked for them."""

from cutecamp_tools.broken_pipelines import Second
from cutecamp_tools.pipeline_checker import arch, warpgroup  # noqa: F401
from cutecamp_tools.ring_models import A_BYTES, B_BYTES


class Repaired(Second):
    # Copy the one method that is wrong, and mend it. About 10 lines.
    ### BEGIN SOLUTION
    def producer(self) -> None:
        nbytes = A_BYTES + B_BYTES
        for k in range(self.k_blocks + self.stages):
            lap, stage = divmod(k, self.stages)
            if lap > 0:
                arch.mbarrier_wait(self.empty + stage, (lap - 1) % 2)
            if k < self.k_blocks:
                with arch.elect_one():
                    arch.mbarrier_arrive_and_expect_tx(self.full + stage, nbytes)
                self.load(k, stage)

    ### END SOLUTION
