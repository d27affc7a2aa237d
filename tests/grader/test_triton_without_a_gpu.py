"""The interpreter's verdict is the one that a GPU would give, or none."""

import importlib
import re

import numpy as np
import pytest
from variants import Variant

from cutecamp.checks.operands import Call
from cutecamp.core import catalog
from cutecamp.core.answer import Answer, Source
from cutecamp.core.grading import grade
from cutecamp.core.wording import plain
from cutecamp.gpu.machine import Machine
from cutecamp.worker.session import Session

pytestmark = pytest.mark.slow

NO_GPU = Machine(None, None, None)
TRITON = [x.id for x in catalog.exercises().values() if x.language == "triton"]
STORE = "    tl.store(dst_ptr + index * dst_stride"
LAUNCHER = "    n, block = src.numel(), 1024\n"
SMS = "torch.cuda.get_device_properties(d.device).multi_processor_count"
PTX = 'tl.inline_asm_elementwise("{} $0, $1;", "=f,f", [{}], tl.float32, True, 1)'


def graded(variant):
    answer = Answer((Source.from_cell("your answer", variant.text),))
    return grade(catalog.exercise(variant.exercise), answer, seed=1, machine=NO_GPU)


def indented(code):
    return "".join(f"    {line}\n" for line in code.splitlines())


def copy(name, kernel="", launcher="", hint=None, top="", edits=()):
    changes = {STORE: indented(kernel) + STORE, LAUNCHER: indented(launcher) + LAUNCHER}
    changes["@triton.jit"] = f"{top}\n@triton.jit"
    return Variant("triton-copy", name, changes | dict(edits), hint)


def named(variant):
    return f"{variant.exercise}: {variant.name}"


RIGHT = [
    copy(
        "asks about the GPU",
        top="DEVICE = triton.runtime.driver.active.get_active_torch_device()\n"
        "assert torch.cuda.is_available()",
        launcher="""\
assert src.is_cuda and dst.device.type == "cuda" and src.device == DEVICE
if src.device.type == "cpu" or triton.runtime.driver.active.get_current_target().backend != "cuda":
    raise ValueError("not on a GPU")
assert torch.cuda.get_device_capability() >= (8, 0)
sms = torch.cuda.get_device_properties("cuda").multi_processor_count
theirs = triton.runtime.driver.active.utils.get_device_properties(DEVICE.index)
assert sms == theirs["multiprocessor_count"] > 0
with torch.cuda.device(src.device):
    torch.empty(sms, device=f"cuda:{torch.cuda.current_device()}").cuda().to("cuda")
torch.cuda.synchronize()""",
    ),
    copy(
        "libdevice, by each of its names",
        top="from triton.language.extra import libdevice\n"
        "from triton.language.extra.libdevice import fast_expf\nfrom triton.language import abs",
        kernel="""\
tl.extra.cuda.gdc_wait()
error = abs(libdevice.tanh(values) - (2 * tl.sigmoid(2 * values) - 1))
error += abs(tl.extra.cuda.libdevice.erf(values) - tl.erf(values))
error += abs(libdevice.div_rn(fast_expf(values), tl.exp(values)) - 1)
error += abs(libdevice.pow(values, 2) - libdevice.fma(values, values, 0.0))
values = tl.where(error < 1e-4, values, 0.0)""",
    ),
    copy(
        "three BF16 parts make an FP32 value",
        kernel="""\
high = values.to(tl.bfloat16)
middle = (values - high).to(tl.bfloat16)
low = (values - high - middle).to(tl.bfloat16)
ones = tl.full((16, 16), 0.25, tl.bfloat16) * 4
one = tl.max(tl.dot(ones, ones)) * tl.sum(ones / 4096) * (tl.min(ones - 2) < 0)
values = (high.to(tl.float32) + middle + low) * one""",
    ),
    copy(
        "Python's words with the compiler's meanings",
        top="FIRST = tl.constexpr(0)",
        kernel="""\
inside = index >= FIRST and not index >= n and min(index, n) < n
values += tl.load(src_ptr, mask=n < 0, other=0.0)
for step in range(1):
    index += step.to(tl.int32) + max(index - n, 0).min()""",
        edits={"(triton.cdiv(n, block),)": "[triton.cdiv(n, block)]"},
    ),
    Variant(
        "triton-matmul",
        "undefined rows that are never stored",
        {
            "a = tl.load(a_ptrs, mask=row_ok & (ks[None, :] < K), other=0.0)": "a = tl.where("
            "ks[None, :] < K, tl.load(a_ptrs, mask=row_ok & (ks[None, :] < K)), 0.0)"
        },
    ),
    Variant(
        "triton-linear-gelu",
        "an operator for CUDA alone",
        {
            '"lab::linear_gelu", mutates_args=()': '"lab::linear_gelu", mutates_args=(), '
            'device_types="cuda"',
            "    y: Tensor =": "    assert x.is_cuda and x.device.type == 'cuda'\n    y: Tensor =",
            ", other=0.0": "",
        },
    ),
    Variant("triton-persistent", "counts the SMs itself", {"chosen.programs": SMS}),
    Variant(
        "triton-grouped",
        "asserts its device",
        append="real = grouped_gemm\ndef grouped_gemm(a, *rest):\n"
        "    assert a.is_cuda and a.device.type == 'cuda'\n    real(a, *rest)",
    ),
]
WRONG = [
    copy("an unmasked load", edits={"src_stride, mask=inside": "src_stride"}, hint="past the end"),
    copy("a load before the start", "tl.load(src_ptr - 1)", hint="before the start of `src`"),
    copy(
        "wrong only where it believes in a GPU",
        launcher="if src.is_cuda and torch.cuda.is_available():\n    src = src[1:]",
        hint="never written|are wrong",
    ),
    copy(
        "wrong, with libdevice and BF16",
        "values = tl.extra.cuda.libdevice.tanh(values).to(tl.bfloat16)",
        hint="are wrong",
    ),
    copy(
        "PTX that is none",
        PTX.format("tangent.f32", "values").replace("True", "False"),
        hint=r"(?s)assembler.*your answer: tl.inline_asm",
    ),
    copy("too many warps", edits={"BLOCK=block": "BLOCK=block, num_warps=64"}, hint="1,024"),
    copy("a misspelled query", launcher="torch.cuda.synchronise()", hint="synchronise"),
    Variant(
        "triton-matmul", "no other", {", other=0.0": ""}, r"(?s)Undefined.*a = tl.load.*b = tl"
    ),
    Variant(
        "triton-matmul",
        "more shared memory than any card has",
        {"= 64, 64, 32": "= 256, 256, 128"},
        "does not fit the card",
    ),
    Variant(
        "triton-matmul-tuned",
        "a later configuration that can't compile",
        append="tuned_kernel.configs.append(config(64, 64, 8, warps=4, stages=3))",
        hint="`BLOCK_K` 16 or more",
    ),
    copy(
        "an undefined index",
        "index += tl.load(src_ptr.to(tl.pointer_type(tl.int32)) + index, mask=index < 0)",
        hint="(?s)no `other`.*index \\+= tl.load",
    ),
    Variant(
        "triton-linear-gelu",
        "an unmasked load of its own tensor",
        {"z_ptr + offsets, mask=offsets < count, other=0.0": "z_ptr + offsets"},
        "past the end of `z_ptr`",
    ),
    Variant(
        "triton-linear-gelu",
        "a backward kernel that can't compile",
        {"    s = gate(z)\n": "    s = gate(z)\n    print(s)\n"},
        "tl.device_print",
    ),
]
UNMEASURED = [
    copy("inline PTX", f"values = {PTX.format('mov.b32', 'values')}", hint="inline PTX"),
    copy("an event", launcher="torch.cuda.Event().record()", hint="torch.cuda.Event"),
    copy("its own import", launcher="from torch import cuda\ncuda.current_device()", hint="driver"),
    copy("a fault of the interpreter's", "index += BLOCK.value * 0", hint="interpreter can't run"),
    Variant(
        "triton-matmul",
        "operands rounded to BF16",
        {"tl.dot(a, b)": "tl.dot(a.to(tl.bfloat16), b.to(tl.bfloat16))"},
        r"(?s)rounding to BF16.*line \d+ of your answer: acc \+=",
    ),
    Variant(
        "triton-stream-k",
        "wrong, and hides behind inline PTX",
        {"acc.to(tl.float16)": f"{PTX.format('neg.f32', 'acc')}.to(tl.float16)"},
        "inline PTX",
    ),
]


@pytest.mark.parametrize("variant", RIGHT, ids=named)
def test_a_right_answer_passes(variant):
    result = graded(variant)
    assert {v.status for v in result.verdicts if v.check.needs == "cpu"} == {"passed"}, plain(
        result
    )


@pytest.mark.parametrize("variant", WRONG, ids=named)
def test_a_wrong_answer_fails(variant):
    result = graded(variant)
    assert (result.verdicts[0].status, result.score) == ("failed", 0), plain(result)
    assert re.search(variant.hint, result.verdicts[0].message), plain(result)


@pytest.mark.parametrize("variant", UNMEASURED, ids=named)
def test_what_only_a_gpu_can_tell_earns_nothing_and_fails_nothing(variant):
    result = graded(variant)
    assert (result.status, result.score) == ("not_measured", 0), plain(result)
    assert re.search(variant.hint, result.verdicts[0].message), plain(result)


@pytest.mark.parametrize("exercise_id", TRITON)
def test_every_exercise_compiles_what_it_interprets(exercise_id):
    """The interpreter alone would run this loop, and find the reference right."""
    text = Variant(exercise_id, "").text
    kernel = re.search(r"def \w*kernel\(.*?\) -> None:[^\n]*\n", text, re.DOTALL)[0]
    result = graded(Variant(exercise_id, "", {kernel: kernel + indented("while True:\n    break")}))
    assert (result.verdicts[0].status, result.score) == ("failed", 0), plain(result)
    assert "no `break`" in result.verdicts[0].message


@pytest.mark.parametrize("runtime", ["torch", "interpreter", "triton", "cute"])
def test_no_fork_server_has_started_cuda(runtime):
    """Its workers could not use a GPU, and no test on a CPU would otherwise notice."""
    with Session(runtime, on_gpu=False) as session:
        session.load([Source("a cell", "import torch\nprint(torch._C._cuda_isInBadFork())")])
        assert session.output == "False\n"


def test_the_short_way_finds_the_compilers_own_shared_memory(monkeypatch):
    from triton.runtime import driver
    from triton.runtime.jit import JITFunction

    from cutecamp.worker.interpreter.compiling import Launch
    from cutecamp.worker.tasks.tensors import Arguments
    from cutecamp_tools.compilers import triton_internals

    exercise, rng, found = catalog.exercise("triton-matmul"), np.random.default_rng(0), []
    case = next(iter(exercise.checks[0].cases(rng, False)))
    values = Arguments.receive(Call(case, rng).message(), "cpu").values
    launcher = importlib.import_module(exercise.solution).matmul
    whole = triton_internals.compile_launch(launcher, *values)

    def measure(kernel, *args, grid, warmup, **kwargs):
        launch = Launch(kernel, args, kwargs)
        found.append(launch.shared_bytes(launch.translate()))

    monkeypatch.setattr(driver, "_active", triton_internals.CompileOnlyDriver("sm_90"))
    monkeypatch.setattr(JITFunction, "run", measure)
    launcher(*values)
    assert found == [whole.shared_bytes] != [0]
