"""Every Hopper reference kernel is clean under compute-sanitizer's memcheck, on ragged shapes."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import memcheck_run
import pytest

from cutecamp.core import catalog

pytestmark = pytest.mark.slow

HOPPER = [
    exercise
    for exercise in catalog.exercises().values()
    if exercise.language == "cute" and memcheck_run.gpu_check(exercise)
]
PROCESSES = 8
SECONDS = 300


def sanitize(names, program=(memcheck_run.__file__,)):
    # The driver's entry points are probed at import, and a probe that fails is no fault of ours.
    command = ["compute-sanitizer", "--tool", "memcheck", "--report-api-errors", "no"]
    # Without PyTorch's cache each tensor is an allocation of its own, whose bounds memcheck knows.
    environment = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    return subprocess.run(
        [*command, sys.executable, *program, *names],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=SECONDS,
    ).stdout


@pytest.mark.parametrize("exercise", HOPPER, ids=lambda exercise: exercise.id)
def test_every_hopper_kernel_has_a_small_ragged_case(exercise):
    cases = memcheck_run.small_cases(exercise)
    shapes = [x.shape for case in cases for x in memcheck_run.operands(case) if len(x.shape) > 1]
    assert any(size > 64 and size % 64 for shape in shapes for size in shape)


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
def test_every_hopper_kernel_is_clean():
    names = [exercise.id for exercise in HOPPER]
    groups = [names[first::PROCESSES] for first in range(min(PROCESSES, len(names)))]
    with ThreadPoolExecutor(PROCESSES) as pool:
        logs = list(pool.map(sanitize, groups))
    faults = [
        f"In {', '.join(group)}:\n{log[:3000]}"
        for group, log in zip(groups, logs, strict=True)
        if "ERROR SUMMARY: 0 errors" not in log or not all(f"ran {x}\n" in log for x in group)
    ]
    assert not faults, "\n\n".join(faults)


BEFORE = """
import torch
from cutecamp_kernels import attention, cross_entropy, linear, rms_norm, swiglu
from cutecamp_kernels.layer.rotary import rotary
def leaf(*shape):
    return torch.randn(*shape, dtype=torch.bfloat16, device="cuda", requires_grad=True)
"""
OPERATORS = {
    "rows": """
for m, n in [(37, 100), (601, 4096), (3, 40000)]:
    target = torch.full((m,), n - 1, device="cuda")
    target[0], target[1] = -100, 2**20
    cross_entropy(rms_norm(leaf(m, n), leaf(n)), target).backward()
rotary(leaf(2, 7, 3, 80), *leaf(2, 1, 7, 80).detach()).sum().backward()
""",
    "swiglu": "swiglu(leaf(301, 72), leaf(136, 72), leaf(136, 72)).sum().backward()",
    "feed_forward": """
from cutecamp_kernels.layer.feed_forward import feed_forward
from cutecamp_kernels.layer.residual import branch, join
x, normalized = branch(leaf(301, 72), leaf(72), 1e-5)
feed_forward(normalized, leaf(136, 72), leaf(136, 72), leaf(72, 136), x).sum().backward()
join(leaf(4001, 136), leaf(4104, 136), leaf(4001, 4104))
""",
    "linear": """
for m, n, k in [(1, 136, 8200), (13, 4104, 264), (21, 264, 8200), (315, 4104, 520)]:
    linear(leaf(m, k).detach(), leaf(n, k).detach(), leaf(n).detach(), "relu")
""",
    "projections": """
from cutecamp_kernels.layer.projections import projections
layers = [(leaf(n, 72), leaf(n)) for n in (264, 136, 8)]
torch.cat(projections(leaf(301, 72), *layers), 1).sum().backward()
""",
    "square waves": """
from cutecamp_kernels._sum_of_products import squares, sum_of_products
squares.pays = lambda *_: True
sum_of_products(*((leaf(4001, k).detach(), leaf(k, 4104).detach().T) for k in (136, 8)))
""",
    "attention, heads of 64": """
attention(leaf(2, 4, 1111, 64), *leaf(2, 2, 2, 333, 64)).sum().backward()
""",
    "attention, heads of 128": """
attention(leaf(2, 4, 301, 128), *leaf(2, 2, 2, 301, 128), causal=True).sum().backward()
""",
    "decoding": """
q, (k, v) = leaf(2, 8, 1, 128).detach(), leaf(2, 2, 2, 4101, 128).detach()
attention(q, k, v, key_lengths=torch.tensor([4101, 77], device="cuda"))
""",
}
OPERATORS |= {
    f"linear's menu, part {first + 1}": f"""
from cutecamp_kernels.tuned import entry, menu
x, weight, bias, out = leaf(1301, 328), leaf(3592, 328), leaf(3592), leaf(1301, 3592)
layouts = entry.layout("x", x), entry.layout("weight", weight)
for kernel in menu.MENU[{first}::{PROCESSES}]:
    entry.run(kernel, 3, x, weight, layouts, bias, "relu", out)
"""
    for first in range(PROCESSES)
}


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
@pytest.mark.parametrize("name", OPERATORS)
def test_the_operators_are_clean(name):
    code = f"{BEFORE}\n{OPERATORS[name]}\ntorch.cuda.synchronize()\nprint('ran')"
    log = sanitize([], ("-c", code))
    assert "ERROR SUMMARY: 0 errors" in log and "ran\n" in log, log[:3000]
