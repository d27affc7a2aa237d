"""A common error gets the learner's line, its cause in plain words, and the debugging page."""

import json
import pkgutil
import re
import warnings

import pytest

from cutecamp.core import catalog
from cutecamp.core.answer import Answer, Source, reference_text
from cutecamp.core.content import ROOT
from cutecamp.core.grading import grade
from cutecamp.notebook import card
from cutecamp.worker.diagnosis import causes, names

pytestmark = pytest.mark.slow

PLACES = {
    "cute-axpy": "    if i < cute.size(out):\n",
    "triton-copy": "    inside = index < n\n",
}
WIDE_COPY = """\
atom = cute.make_copy_atom(cute.nvgpu.CopyUniversalOp(), x.element_type, num_bits_per_copy=64)
pair = cute.make_rmem_tensor(2, x.element_type)
cute.copy(atom, cute.make_tensor(x.iterator + i, cute.make_layout(2)), pair)  # here"""
STRIDED_COPY = """\
atom = cute.make_copy_atom(cute.nvgpu.CopyUniversalOp(), x.element_type, num_bits_per_copy=64)
pair = cute.make_rmem_tensor(2, x.element_type)
cute.copy(atom, cute.make_tensor(x.iterator.align(8), cute.make_layout(2, stride=4)), pair)  # here
out[0] = pair[0]"""
BLOCK = "tl.zeros((16, 8), tl.float16)"
CUTE = {
    WIDE_COPY: "moves 64 bits at a time.*`num_bits_per_copy=32`",
    STRIDED_COPY: "neighbours in memory",
    "cute.make_fragment(1, x.element_type)": "dropped. Use `cute.make_rmem_tensor`",
    "from cutlass.cute.arch import ProxyKind": "dropped. Use a string",
    "cute.arch.thread_index()": "Did you mean `thread_idx`",
    "alpha = alpha * math.pi": "plain cell.*Add `import math`",
    "if i > 1:\n    late = i\nout[0] = late  # here": "Give it a value before",
    "if i > 1:\n    return  # here": "under the opposite test",
    "(1, 2)[i]": "loop with `cutlass.range_constexpr`",
    "x[i, 0]": "too many modes",
    "cute.make_layout(4, 1)": "must be named",
}
TRITON = {
    "index += SHIFT": "plain global `SHIFT`",
    "for _ in range(n):\n    break  # here": "no `break`",
    "for _ in range(n):  # here\n    return": "no `return` inside a loop",
    f"tl.dot({BLOCK}, tl.trans({BLOCK}))": "Make `BLOCK_K` 16 or more",
    "print(index)": "tl.device_print",
    "tl.arange(0, 48)": "must be a power of two",
    "tl.arange(0, n)": "Mark the argument",
    "plain(index)": "marked `@triton.jit`",
    "for _ in range(n):  # here\n    index = index * 0.5": "changes its type",
    "index + tl.arange(0, 8)": "don't broadcast",
    f"tl.exp({BLOCK})": "takes FP32",
    "src_stride.to(tl.int64)": "integer argument that equals 1",
    "tl.tanh(1.0)": "write `libdevice.tanh`",
    "libdevice.tanh(1.0)": "plain cell.*from triton.language.extra import libdevice",
    "index + BLOK": "Did you mean `BLOCK`",
}


def with_slip(exercise_id, slip):
    exercise, place = catalog.exercise(exercise_id), PLACES[exercise_id]
    added = "".join(f"    {line}\n" for line in slip.splitlines())
    text = reference_text(exercise).replace(place, added + place)
    text += "\nSHIFT = 0\ndef plain(x):\n    return x\n"
    return grade(exercise, Answer((Source("your answer", text),)), seed=0), text


def headings():
    cells = json.loads((ROOT / causes.PAGE).read_bytes())["cells"]
    lines = [line for cell in cells if cell["cell_type"] == "markdown" for line in cell["source"]]
    return {line.strip("# \n").replace(" ", "-") for line in lines if line.startswith("##")}


@pytest.mark.parametrize(
    ("exercise_id", "slip", "cause"),
    [("cute-axpy", *pair) for pair in CUTE.items()]
    + [("triton-copy", *pair) for pair in TRITON.items()],
    ids=lambda value: value[-28:],
)
def test_an_error_is_explained(exercise_id, slip, cause):
    result, text = with_slip(exercise_id, slip)
    message = next(verdict.message for verdict in result.verdicts if verdict.status == "failed")
    culprit = next((x for x in slip.splitlines() if x.endswith("# here")), slip).strip()
    number = [line.strip() for line in text.splitlines()].index(culprit) + 1
    assert re.search(cause, message), message
    assert f"line {number} of your answer: {culprit}" in message, message
    assert "suggestion:" not in message
    section = re.search(f"{causes.PAGE}#(.*)", message)[1]
    assert section in headings()
    assert f'href="../../{causes.PAGE}#{section}"' in card.html(result)


@pytest.mark.parametrize(
    ("line", "advice"),
    [("math.floor(1)", "Add `import math`"), ("round_up(1)", "or in a `%%helpers` cell")],
)
def test_what_a_plain_cell_defines_is_not_seen(line, advice):
    text = f"def resident_blocks(*_):\n    return {line}\n"
    (verdict,) = grade(
        catalog.exercise("occupancy"), Answer((Source("your answer", text),))
    ).verdicts
    assert "plain cell" in verdict.message and advice in verdict.message
    assert "line 2 of your answer" in verdict.message


def test_a_deprecated_name_passes_with_a_note():
    result, _ = with_slip("cute-axpy", "cute.arch.exp2(alpha)")
    assert result.verdicts[-1].status == "passed"
    assert "deprecated `arch.exp2`. Use `cute.math.exp2`" in result.verdicts[-1].output


def test_the_old_names_are_old_and_the_new_ones_exist():
    modules = {
        "cutlass": "cutlass",
        "cute": "cutlass.cute",
        "utils": "cutlass.utils",
        "arch": "cutlass.cute.arch",
        "language": "triton.language",
        "tl": "triton.language",
        **{name: f"cutlass.cute.nvgpu.{name}" for name in ("cpasync", "warpgroup")},
    }

    def resolve(name):
        first, _, rest = name.partition(".")
        return pkgutil.resolve_name(f"{modules[first]}.{rest}")

    for old in names.DROPPED:
        with pytest.raises(AttributeError):
            resolve(old)
    with warnings.catch_warnings(action="ignore"):
        assert all(resolve(old) for old in names.DEPRECATED)
    advice = " ".join((names.DROPPED | names.DEPRECATED).values())
    with warnings.catch_warnings(action="error", category=DeprecationWarning):
        assert all(resolve(new) for new in re.findall(r"`((?:cute|cutlass|tl)\.[\w.]+)", advice))
