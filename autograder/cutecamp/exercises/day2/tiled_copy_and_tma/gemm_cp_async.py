"""The multistage `cp.async` GEMM of lab 2.2, whose module lists it with the lab's others."""

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.gemm import gemm_case, race_with_cublas, reference
from cutecamp.checks.kernel import KernelCheck
from cutecamp.core.exercise import Exercise
from cutecamp.exercises import parts
from cutecamp.exercises.day2 import contracts
from cutecamp.exercises.day2.mma_gemm import LDMATRIX, MMA_SYNC, ragged_cases

EXERCISE = Exercise(
    id="gemm-cp-async",
    title="The second rung: a multistage `cp.async` GEMM",
    lab="2.2-tiled-copy-and-tma",
    language="cute",
    solution="answers.day2.gemm_cp_async",
    defines=("gemm",),
    uses=(*parts.SMALL, *parts.AMPERE_MMA),
    checks=(
        KernelCheck(
            points=6,
            about="fewer K blocks than stages, and many; ragged shapes; many waves; FP16 and BF16",
            needs="sm80",
            entry="gemm",
            cases=ragged_cases(
                one_tile="tile 0 is read before it has landed. Commit one group for each tile, "
                "even past the end of K, and leave pending only the groups committed after tile "
                "k's: `stages - 2` of them, if you wait before you start the next copy.",
                many_k="K block k lives in stage `k % stages`, and step k starts tile "
                "`k + stages - 1`, once a barrier has shown that nobody still reads tile k - 1.",
            ),
            reference=reference,
        ),
        BuildCheck(
            points=2,
            about="16-byte `cp.async` in groups, a wait and then a barrier, `mma.sync`; no spills",
            entry="gemm",
            contract=contracts.ampere_gemm,
            case=gemm_case("any shape", (8, 8, 8)),
            arch="sm_80",
            instructions=(
                Instruction(
                    "16-byte `cp.async`",
                    r"cp\.async\.c[ag]\.shared\.global[^;]*\],\s*16\b",
                    "Make the copy from `cpasync.CopyG2SOp`, with 128 bits for each copy.",
                ),
                Instruction(
                    "`cp.async.commit_group`",
                    r"cp\.async\.commit_group",
                    "A wait counts groups: close one after each tile's copies.",
                ),
                MMA_SYNC,
                LDMATRIX,
                Instruction(
                    "wait followed by a barrier before the tiles are read",
                    r"(?s)cp\.async\.wait_group(?:(?!ldmatrix).)*?\bbar(rier)?(\.cta)?\.sync"
                    r".*ldmatrix",
                    "`cp_async_wait_group` covers this thread's copies only. Call it first, and "
                    "then `sync_threads` for everyone else's.",
                ),
            ),
        ),
        race_with_cublas(
            points=3,
            needs="sm80",
            goal=0.40,
            rung="+ cp.async stages",
            advice="Start the next copy before multiplying, and wait only for the oldest group. "
            "Neighbouring threads must copy neighbouring vectors of a row.",
        ),
    ),
)
