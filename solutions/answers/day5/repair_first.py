"""The producer must start on parity 1."""

from cutecamp_tools.broken_pipelines import First
from cutecamp_tools.pipeline_checker import arch, warpgroup  # noqa: F401
from cutecamp_tools.ring_models import A_BYTES, B_BYTES


class Repaired(First):
    # Copy the one method that is wrong, and mend it. About 10 lines.
    ### BEGIN SOLUTION
    def producer(self) -> None:
        index, phase = 0, 1
        for k in range(self.k_blocks):
            arch.mbarrier_wait(self.empty + index, phase)
            with arch.elect_one():
                arch.mbarrier_arrive_and_expect_tx(self.full + index, A_BYTES + B_BYTES)
            self.load(k, index)
            index, phase = self.advance(index, phase)

    ### END SOLUTION
