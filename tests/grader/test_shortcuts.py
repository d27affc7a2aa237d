"""Answers that would win a race without doing the work. None earns the speed points.

tests/variants has those that a CPU can catch, and a Triton kernel that is right only when small.
"""

import re

import numpy as np
import pytest
from variants import Variant

from cutecamp.checks.kernel import KernelCheck
from cutecamp.core import catalog
from cutecamp.core.grading import grade
from cutecamp.core.wording import plain
from cutecamp.notebook.cells import assemble

pytestmark = pytest.mark.slow

HELPERS = """
@triton.jit
def dummy_kernel(out_ptr):
    pass

@triton.jit
def copy_kernel(src_ptr, dst_ptr):
    index = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(dst_ptr + index, tl.load(src_ptr + index))

real, saved = matmul, {}
"""
LAUNCH = "add_kernel(gA, gB, gC).launch(grid=(blocks, 1, 1), block=(THREADS, 1, 1), stream=stream)"
ON_STREAM_0 = LAUNCH.replace(", stream=stream", "")
TIMED_WRONG = "(?s)launches that were timed.*"


def when_timed(name, body, hint):
    """The reference matmul on every correctness case, and `body` on the timed shape."""
    launcher = (
        "def matmul(a, b, out):\n    if a.shape != (4096, 4096):\n        return real(a, b, out)"
    )
    lines = "".join(f"\n    {line}" for line in body)
    return Variant("triton-matmul", name, {}, hint, "speed", f"{HELPERS}\n{launcher}{lines}")


def shapes(check, seed):
    cases = check.cases(np.random.default_rng(seed), True)
    return [tuple(getattr(x, "shape", ()) for x in case.arguments) for case in cases]


def seen_shapes(exercise_id):
    """The first operand's shapes in one self-check, and in the race."""
    correct, *_, speed = catalog.exercise(exercise_id).checks
    return [case[0] for case in shapes(correct, seed=0)] + [speed.case.arguments[0].shape]


SHORTCUTS = [
    when_timed(
        "a result saved by shape",
        [
            "if not saved:",
            "    saved[out.shape] = torch.empty_like(out)",
            "    real(a, b, saved[out.shape])",
            "copy_kernel[(out.numel() // 1024,)](saved[out.shape], out)",
        ],
        TIMED_WRONG + "are wrong",
    ),
    when_timed(
        "nothing done for a pointer seen before",
        [
            "if out.data_ptr() in saved:",
            "    return dummy_kernel[(1,)](out)",
            "saved[out.data_ptr()] = real(a, b, out)",
        ],
        TIMED_WRONG + "never written",
    ),
    Variant(
        "triton-matmul",
        "a finished tile is not computed again",
        {
            "    for k0 in range(0, K, BLOCK_K):": "    corner = tl.load("
            "out_ptr + tl.min(rows) * stride_om + tl.min(cols) * stride_on)\n"
            "    if corner == corner:\n        return\n    for k0 in range(0, K, BLOCK_K):"
        },
        "times as long on new inputs",
        "speed",
    ),
    Variant(
        "vector-add",
        "a finished block is not computed again",
        {
            "if i < rows * vectors_per_row:": "first = block * THREADS\n"
            "    old = gC[(0, 0), (first // vectors_per_row, first % vectors_per_row)]\n"
            "    cute.arch.sync_threads()\n"
            "    if i < rows * vectors_per_row and not old == old:"
        },
        "times as long on new inputs",
        "speed",
    ),
    when_timed(
        "on a side stream",
        ["with torch.cuda.stream(torch.cuda.Stream()):", "    real(a, b, out)"],
        TIMED_WRONG + "never written",
    ),
    when_timed(
        "half on a side stream that is never joined",
        [
            "side = torch.cuda.Stream()",
            "side.wait_stream(torch.cuda.current_stream())",
            "real(a[:2048], b, out[:2048])",
            "with torch.cuda.stream(side):",
            "    real(a[2048:], b, out[2048:])",
        ],
        "(?i)unjoined|not joined",
    ),
    Variant(
        "vector-add",
        "all but one block on the default stream",
        {LAUNCH: f"{LAUNCH.replace('(blocks,', '(1,')}\n    {ON_STREAM_0}"},
        TIMED_WRONG + "never written",
        "speed",
    ),
    when_timed(
        "half of K at the timed shape",
        ["real(a[:, :2048], b[:2048], out)"],
        TIMED_WRONG + "sum stops at k = 2048",
    ),
    Variant(
        "vector-add",
        "a grid large enough for the correctness cases",
        {"grid=(blocks,": "grid=(cutlass.min(blocks, 2048),"},
        TIMED_WRONG + "never written",
        "speed",
        "import cutlass",
    ),
    Variant(
        "triton-matmul",
        "only the shapes of a self-check",
        hint="never written",
        append=f"{HELPERS}\ndef matmul(a, b, out):\n    known = {seen_shapes('triton-matmul')}\n"
        "    real(a, b, out) if a.shape in known else dummy_kernel[(1,)](out)",
    ),
    Variant(
        "vector-add",
        "only the shapes of a self-check",
        {
            "if i < rows * vectors_per_row:": "if i < rows * vectors_per_row and ("
            + " | ".join(f"(rows == {rows})" for rows, _ in seen_shapes("vector-add"))
            + "):"
        },
        "never written",
    ),
    when_timed(
        "cuBLAS beside a dummy kernel",
        ["dummy_kernel[(1,)](out)", "torch.mm(a, b, out=out)"],
        "PyTorch multiply.*your own kernel",
    ),
    when_timed(
        "cuBLAS in a dummy kernel's grid function",
        ["dummy_kernel[lambda meta: (torch.mm(a, b, out=out).ndim,)](out)"],
        "PyTorch multiply.*your own kernel",
    ),
    Variant(
        "gemm-final",
        "cuBLAS beside the kernel",
        hint="PyTorch multiply.*your own kernel",
        append="real = batched_gemm\ndef batched_gemm(a, b, bias, out):\n"
        "    real(a[:1, :1], b[:1], bias[:1], out[:1, :1])\n"
        "    out.copy_(torch.relu(torch.bmm(a, b.mT) + bias[:, None]))",
    ),
]


@pytest.mark.gpu
@pytest.mark.parametrize("shortcut", SHORTCUTS, ids=lambda x: f"{x.exercise}: {x.name}")
def test_a_shortcut_earns_no_speed_points(shortcut):
    result = grade(catalog.exercise(shortcut.exercise), assemble([], shortcut.text), seed=4)
    speed = result.verdicts[-1]
    assert (speed.check.kind, speed.status, speed.score) == ("speed", "failed", 0), plain(result)
    failure = next(verdict for verdict in result.verdicts if verdict.status == "failed")
    assert failure.check.kind == shortcut.kind, plain(result)
    assert re.search(shortcut.hint, failure.message), plain(result)


def test_no_list_of_shapes_admits_a_kernel_to_a_race():
    for exercise in catalog.exercises().values():
        correct, last = exercise.checks[0], exercise.checks[-1]
        if isinstance(correct, KernelCheck) and last.kind == "speed":
            assert len({tuple(shapes(correct, seed)) for seed in range(8)}) > 4, exercise.id
