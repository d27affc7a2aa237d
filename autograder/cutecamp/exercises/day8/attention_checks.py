"""What the attention kernels of labs 8.2 and 8.3 share."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from cutecamp.checks import rehearsing
from cutecamp.checks.build import BuildCheck
from cutecamp.checks.compare import Expected
from cutecamp.checks.mainloop import GuardedRun, InspectedBuild
from cutecamp.checks.operands import EPSILON, Array
from cutecamp.core.attempt import Attempt
from cutecamp.errors import Failure
from cutecamp.worker.forks import runtime_for

SDPA = "torch.nn.functional.scaled_dot_product_attention"
WORKSPACE = Expected(np.zeros(()), np.inf)
"""It must be written, but with anything."""
_A_SLIP = "Rehearsed with no GPU, "


@dataclass(frozen=True, kw_only=True)
class RehearsedFirst(InspectedBuild):
    """The rehearsal can name a wrong view, where the compiler only finds that shapes disagree."""

    def run(self, attempt: Attempt) -> str:
        _rehearse(self, attempt, self.only_hangs)
        return super().run(attempt)


@dataclass(frozen=True, kw_only=True)
class ExplainedRun(GuardedRun):
    """A GPU shows that a result is wrong, and the rehearsal may know the line."""

    def launch(self, attempt: Attempt) -> str:
        return super().run(attempt)

    def run(self, attempt: Attempt) -> str:
        try:
            return self.launch(attempt)
        except Failure as failure:
            found = ""
            with suppress(Failure):  # Then it has already said so, and stopped the launch.
                found = _rehearse(self.build, attempt, only_hangs=True)
            if not found.startswith(_A_SLIP):
                raise
            raise Failure(f"{failure}\n{found}", failure.picture) from None


def _rehearse(build: BuildCheck, attempt: Attempt, only_hangs: bool) -> str:
    assert build.contract is not None
    with attempt.session(runtime_for("cute", on_gpu=False)) as session:
        return rehearsing.rehearse(build.contract, attempt, session, only_hangs)


def epsilon_of(values: Array) -> float:
    """Of the 16-bit type that a head's random values were rounded to."""
    is_bfloat16 = not (np.ascontiguousarray(values).view(np.uint32) & 0xFFFF).any()
    return EPSILON["bfloat16" if is_bfloat16 else "float16"]
