"""What day 5's kernels share. A mistake in one is often a hang, so each is read before it runs."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from numpy.random import Generator

from cutecamp.checks import contracts, gemm
from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Case
from cutecamp.core.attempt import Attempt
from cutecamp.core.exercise import Check
from cutecamp.errors import Failure

REGISTERS = 65536

_WAIT = r"mbarrier\.(try|test)_wait"
_RELEASE = r"mbarrier\.arrive(?!\S*expect_tx)"
_LOAD = r"cp\.async\.bulk\.tensor\.\dd\.shared"


def _then(first: str, second: str, without: str) -> str:
    return rf"(?s){first}(?:(?!{without}).)*?{second}"


ROLES = (
    Instruction("`setmaxnreg.dec`", r"setmaxnreg\.dec", "The producer must give up registers."),
    Instruction("`setmaxnreg.inc`", r"setmaxnreg\.inc", "A consumer must claim registers."),
    Instruction(
        "acquire before the TMA loads",
        _then(_WAIT, r"mbarrier\S*\.expect_tx", "wgmma|setmaxnreg") + f".*{_LOAD}",
        "The producer must call `producer_acquire`, and then `cute.copy` for A and for B.",
    ),
    Instruction(
        "wait before the WGMMAs",
        _then(_WAIT, r"wgmma\.mma_async", "setmaxnreg|expect_tx"),
        "A consumer must call `consumer_wait`, and then `fragments.multiply`.",
    ),
    Instruction(
        "fence before the WGMMAs",
        r"(?s)wgmma\.fence.*wgmma\.mma_async",
        "Call `warpgroup.fence()` before each batch.",
    ),
    Instruction(
        "commit after the WGMMAs",
        r"(?s)wgmma\.mma_async.*wgmma\.commit_group",
        "A wait covers only what `warpgroup.commit_group()` has closed.",
    ),
    Instruction(
        "release after a WGMMA wait",
        _then(r"wgmma\.wait_group", _RELEASE, r"wgmma\.mma_async|stmatrix"),
        "A stage is free only when `warpgroup.wait_group` says that its WGMMAs have finished. "
        "Call `consumer_release` after that.",
    ),
    Instruction(
        "`wait_group(0)` before the epilogue",
        r"(?s)wgmma\.wait_group\S*\s+0.*stmatrix",
        "The accumulator is complete only when no group is pending. Then call `params.store`.",
    ),
)
IN_A_CLUSTER = (
    Instruction(
        "multicast TMA load",
        r"cp\.async\.bulk\.tensor\S*multicast",
        "Keep a cluster of at least two blocks, and give `cute.copy` an `mcast_mask`.",
    ),
    Instruction(
        "WGMMA group left in flight",
        r"wgmma\.wait_group\S*\s+[1-9]",
        "Inside the K loop, wait with `warpgroup.wait_group(1)`.",
    ),
    Instruction(
        "release after `wait_group(1)`",
        _then(r"wgmma\.wait_group\S*\s+[1-9]", _RELEASE, r"wgmma\."),
        "The K block before the newest is finished only after `wait_group(1)`. Release it then.",
    ),
    Instruction("second consumer", r"\.reqntid\s+384", "Keep the tile's 128 rows: 64 for each."),
    Instruction(
        "release of the last stage",
        _then(r"wgmma\.wait_group\S*\s+0", _RELEASE, "setmaxnreg|wgmma"),
        "Each K block's stage is released once, after a wait that covers its WGMMAs. For the last "
        "K block that is `warpgroup.wait_group(0)`, after the loop.",
    ),
    Instruction(
        "producer's tail",
        _then(_LOAD, _WAIT, r"setmaxnreg|wgmma|expect_tx"),
        "A block must outlive its partner's releases: end `load` with `producer_tail`.",
    ),
)


@dataclass(frozen=True, kw_only=True)
class InspectedBuild(BuildCheck):
    """Also checks the parts that a CPU can run, and that the trade of registers can complete."""

    parts: tuple[Check, ...] = ()

    def run(self, attempt: Attempt) -> str:
        for part in self.parts:
            part.run(attempt)
        return super().run(attempt)

    def _fault(self, kernels: list[Mapping[str, Any]]) -> str | None:
        faults = (register_fault(kernel["ptx"]) for kernel in kernels)
        return next(filter(None, faults), None) or super()._fault(kernels)


@dataclass(frozen=True, kw_only=True)
class GuardedRun(KernelCheck):
    """Launches nothing that lacks a wait or a release, or that the rehearsal expects to hang."""

    build: BuildCheck

    def run(self, attempt: Attempt) -> str:
        try:
            replace(self.build, only_hangs=True).run(attempt)
        except Failure as failure:
            raise Failure(f"The kernel was not launched.\n{failure}", failure.picture) from None
        return super().run(attempt)


def register_fault(ptx: str) -> str | None:
    """`setmaxnreg.inc` waits until the block's own pool has the registers, if need be for ever."""
    down, up = (
        [int(count) for count in re.findall(rf"setmaxnreg\.{way}\S*\s+(\d+)", ptx)]
        for way in ("dec", "inc")
    )
    threads = re.search(r"\.reqntid\s+(\d+)", ptx)
    if not (down and up and threads):
        return None
    if not (blocks := re.search(r"\.minnctapersm\s+(\d+)", ptx)):
        return "Without `min_blocks_per_mp` in `launch`, the assembler drops `setmaxnreg`."
    groups = int(threads[1]) // 128
    start = min(REGISTERS // (int(threads[1]) * int(blocks[1])), 255) // 8 * 8
    if max(down) + (groups - 1) * max(up) > groups * start:
        return (
            f"The trade of registers would wait for ever. The {groups} warpgroups start with "
            f"{start} a thread, {groups * start} in all, and ask for {max(down)} + {groups - 1} × "
            f"{max(up)}."
        )
    return None


def gemm_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = (16 * int(count) + 8 for count in rng.integers(17, 40, 3))
    yield gemm.gemm_case(
        "one K block",
        (256, 256, 64),
        "each consumer multiplies and stores its own rows, and consumers count from 0. In a "
        "cluster, the blocks that share a tile must each load a different slice of it.",
    )
    yield gemm.gemm_case(
        "several laps",
        (256, 512, 1088),
        "global memory is indexed by the K block and shared memory by the stage, and both roles "
        "move on by one stage for each K block.",
    )
    edge = "a block whose tile overhangs D, or lies outside it, must still do everything."
    yield gemm.gemm_case("ragged", (m + 3, n, k), edge)
    yield gemm.gemm_case("one row", (1, 8, 8), edge)
    yield gemm.gemm_case(
        "many waves",
        (2600 + m, 2800 + n, k),
        "a stage is released while a WGMMA may still be reading it.",
    )
    yield gemm.gemm_case(
        "BF16, MN-major", (m, n, k), "a type or a layout is assumed.", "bfloat16", False
    )


def run_and_build(
    about: str, instructions: tuple[Instruction, ...], parts: tuple[Check, ...] = ()
) -> tuple[Check, Check]:
    """The first two checks of a rung."""
    build = InspectedBuild(
        points=2,
        about=about,
        entry="gemm",
        case=gemm.gemm_case("any shape", (8, 8, 8)),
        arch="sm_90a",
        instructions=instructions,
        parts=parts,
        contract=contracts.one_tile_a_block,
    )
    run = GuardedRun(
        points=7,
        about="tiny, ragged and many-wave shapes; FP16 and BF16; K-major and MN-major",
        needs="sm90",
        entry="gemm",
        cases=gemm_cases,
        reference=gemm.reference,
        build=build,
    )
    return run, build
