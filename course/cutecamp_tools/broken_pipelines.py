"""Lab 5.3's four K loops. Each has one mistake, in one method."""

from cutecamp_tools.pipeline_checker import Kernel, arch, smem, warpgroup
from cutecamp_tools.ring_models import A_BYTES, B_BYTES, load, multiply, operands

METHODS = ("setup", "producer", "consumer")


class Loop:
    """Each block has a producer warp and a consumer warp. Blocks of a cluster share B."""

    blocks = 1

    def __init__(self, stages: int, k_blocks: int) -> None:
        self.stages, self.k_blocks = stages, k_blocks
        self.full, self.empty = smem.mbarriers("full", stages), smem.mbarriers("empty", stages)
        self.sA, self.sB = operands(stages, self.blocks)

    def setup(self) -> None:
        for stage in range(self.stages):
            arch.mbarrier_init(self.full + stage, 1)
            arch.mbarrier_init(self.empty + stage, self.blocks)

    def producer(self) -> None:
        raise NotImplementedError

    def consumer(self) -> None:
        raise NotImplementedError

    def load(self, k: int, stage: int) -> None:
        """This block's tile of A, and its slice of B, which goes to every block."""
        load(self.sA, self.sB, k, stage, self.full + stage)

    def multiply(self, k: int, stage: int) -> None:
        multiply(self.sA, self.sB, k, stage)
        warpgroup.commit_group()

    def release(self, stage: int) -> None:
        with arch.elect_one():
            for block in range(self.blocks):
                arch.mbarrier_arrive(self.empty + stage, block)

    def advance(self, index: int, phase: int) -> tuple[int, int]:
        return (0, phase ^ 1) if index + 1 == self.stages else (index + 1, phase)


class First(Loop):
    def producer(self) -> None:
        index, phase = 0, 0
        for k in range(self.k_blocks):
            arch.mbarrier_wait(self.empty + index, phase)
            with arch.elect_one():
                arch.mbarrier_arrive_and_expect_tx(self.full + index, A_BYTES + B_BYTES)
            self.load(k, index)
            index, phase = self.advance(index, phase)

    def consumer(self) -> None:
        index, phase = 0, 0
        for k in range(self.k_blocks):
            arch.mbarrier_wait(self.full + index, phase)
            self.multiply(k, index)
            warpgroup.wait_group(0)
            self.release(index)
            index, phase = self.advance(index, phase)


class Second(Loop):
    blocks = 2

    def producer(self) -> None:
        nbytes = A_BYTES + B_BYTES // self.blocks
        for k in range(self.k_blocks + self.stages):
            lap, stage = divmod(k, self.stages)
            if lap > 0:
                arch.mbarrier_wait(self.empty + stage, (lap - 1) % 2)
            if k < self.k_blocks:
                with arch.elect_one():
                    arch.mbarrier_arrive_and_expect_tx(self.full + stage, nbytes)
                self.load(k, stage)

    def consumer(self) -> None:
        for k in range(self.k_blocks):
            lap, stage = divmod(k, self.stages)
            arch.mbarrier_wait(self.full + stage, lap % 2)
            self.multiply(k, stage)
            warpgroup.wait_group(0)
            self.release(stage)


class Third(Loop):
    def producer(self) -> None:
        phases = [1] * self.stages
        for k in range(self.k_blocks):
            stage = k % self.stages
            arch.mbarrier_wait(self.empty + stage, phases[stage])
            phases[stage] ^= 1
            with arch.elect_one():
                arch.mbarrier_arrive_and_expect_tx(self.full + stage, A_BYTES + B_BYTES)
            self.load(k, stage)

    def consumer(self) -> None:
        phases = [0] * self.stages
        for k in range(self.k_blocks):
            stage = k % self.stages
            arch.mbarrier_wait(self.full + stage, phases[stage])
            phases[stage] ^= 1
            self.multiply(k, stage)
            if k > 0:
                self.release((k - 1) % self.stages)
            warpgroup.wait_group(1)
        warpgroup.wait_group(0)


class Fourth(Loop):
    blocks = 2

    def producer(self) -> None:
        index, phase = 0, 1
        for k in range(self.k_blocks):
            arch.mbarrier_wait(self.empty + index, phase)
            with arch.elect_one():
                arch.mbarrier_arrive_and_expect_tx(self.full + index, A_BYTES + B_BYTES)
            self.load(k, index)
            index, phase = self.advance(index, phase)

    def consumer(self) -> None:
        index, phase = 0, 0
        for k in range(self.k_blocks):
            arch.mbarrier_wait(self.full + index, phase)
            self.multiply(k, index)
            warpgroup.wait_group(0)
            self.release(index)
            index, phase = self.advance(index, phase)


def kernel(loop: type[Loop], stages: int = 2, k_blocks: int = 3) -> Kernel:
    one = loop(stages, k_blocks)
    roles = {"producer": one.producer, "consumer": one.consumer}
    return Kernel(roles, setup=one.setup, cluster=one.blocks)


def repair(loop: type[Loop], of: str, stages: int = 2, k_blocks: int = 3) -> Kernel:
    """`kernel`, for a subclass of the loop named `of` that replaces at most one of its roles."""
    if getattr(loop, "__bases__", ()) != (globals()[of],):
        raise ValueError(f"The repair must be a subclass of `{of}`, and of nothing else.")
    changed = [name for name in vars(loop) if not name.startswith("__")]
    if len(changed) > 1 or not set(changed) <= set(METHODS):
        raise ValueError(
            f"There is one mistake, so replace just one of {', '.join(METHODS)}. This class "
            f"defines {', '.join(changed)}."
        )
    return kernel(loop, stages, k_blocks)
