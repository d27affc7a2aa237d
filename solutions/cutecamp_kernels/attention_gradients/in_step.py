"""An order in which the blocks that want the same queries want them at the same time.

A step reads Q and dO, and adds to dQ's sums. That moves 96 KB to or from device memory, unless a
neighbouring block of keys has just brought those queries into L2.
"""

from dataclasses import dataclass

import cutlass.cute as cute
from cutlass import Int32

from cutecamp_kernels.attention_gradients.schedule import Schedule, Step, Work


@dataclass(frozen=True)
class InStep(Schedule):
    """A head hands out a run of neighbouring blocks, which then start at about the same time.

    For most heads that is all of their blocks. But under a causal mask the longest block of the
    last head would then run on alone. So the last `together` heads take turns, each with a run
    from the front of what it has left. Long blocks go first, and short ones fill the last gaps.
    """

    def next_step(self, work: Work, head: Int32, block: Int32) -> Step:
        """Every head's last queries, and so on back: blocks of any length then keep in step."""
        done = Int32(head + 1 == (work.key_head + 1) * self.group)
        return head + 1 - done * self.group, block - done

    @cute.jit
    def _owner(self, index: Int32) -> tuple[Int32, Int32]:
        head, block = index // self.key_blocks, index % self.key_blocks
        whole = Int32(cute.math.max(self.all_heads - self.together, 0))
        if head >= whole:
            place, heads = index - whole * self.key_blocks, self.all_heads - whole
            first, run = Int32(0), self._run(Int32(0))
            while place >= run * heads:
                place, first = place - run * heads, first + run
                run = self._run(first)
            head, block = whole + place // run, first + place % run
        return head, block

    def _run(self, first: Int32) -> Int32:
        """Half of what is left, down to a quarter if heads are long. Short runs share little."""
        parts = Int32(cute.math.min(cute.math.max(self.key_blocks // 16 + 1, 2), 4))
        return (self.key_blocks - first + parts - 1) // parts
