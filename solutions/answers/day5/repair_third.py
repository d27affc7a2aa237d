"""A stage is released only after the wait that covers its WGMMA."""

from cutecamp_tools.broken_pipelines import Third
from cutecamp_tools.pipeline_checker import arch, warpgroup
from cutecamp_tools.ring_models import A_BYTES, B_BYTES  # noqa: F401


class Repaired(Third):
    # Copy the one method that is wrong, and mend it. About 10 lines.
    ### BEGIN SOLUTION
    def consumer(self) -> None:
        phases = [0] * self.stages
        for k in range(self.k_blocks):
            stage = k % self.stages
            arch.mbarrier_wait(self.full + stage, phases[stage])
            phases[stage] ^= 1
            self.multiply(k, stage)
            warpgroup.wait_group(1)
            if k > 0:
                self.release((k - 1) % self.stages)
        warpgroup.wait_group(0)

    ### END SOLUTION
