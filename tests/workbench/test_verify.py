"""`verify`, in the interpreter or on a GPU, whichever this machine has."""

import pytest
from benches import CUTE, TRITON, TUNED, UNMASKED_LOAD, bench, says

from cutecamp.errors import InputError
from cutecamp.gpu.machine import this_machine

pytestmark = pytest.mark.slow
no_gpu = pytest.mark.skipif(bool(this_machine().gpu), reason="is about a machine with no GPU")
STORE = "tl.store(out_ptr + i, x + y, mask=i < n)"


def test_a_right_kernel_passes_and_leaves_no_file(tmp_path):
    says(bench(tmp_path).verify(), "passed", "All 2 cases are right")
    assert [path.name for path in tmp_path.iterdir()] == ["mine.py"]


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ({STORE: STORE.replace("+ y", "- y")}, ["Case 1: float32[256], float32[256]", "are wrong"]),
        ({STORE: "tl.store(out_ptr + i, x + y)"}, ["earlier ones passed", "28 past its end"]),
        ({STORE: STORE.replace("i < n", "i < n - 1")}, ["1 of the 256", "never written"]),
        ({STORE: f"{STORE}; tl.store(x_ptr, 0.0)"}, ["The input `x` was modified"]),
        ({STORE: STORE.replace("x + y", "(x + y).to(tl.float16)")}, ["close", '"rtol"']),
        ({STORE: STORE.replace("x + y", "x + z")}, ["line 14 of mine.py", "`z`"]),
        ({"return x + y": "return x @ y.missing"}, ["`reference` failed", "line 23 of mine.py"]),
    ],
)
def test_a_slip_is_named(tmp_path, edits, words):
    says(bench(tmp_path, edits=edits).verify(), "failed", *words)


def test_rounding_where_the_answer_is_0_is_named(tmp_path):
    more = "def inputs(): yield torch.zeros(2, 9).unbind()\ndef reference(x, y): return x + 1e-8\n"
    says(bench(tmp_path, more=more).verify(), "failed", '"atol"')
    says(bench(tmp_path, more=f"{more}WORKBENCH = dict(atol=1e-7)").verify(), "passed")


def test_a_wrong_result_has_the_error_picture(tmp_path):
    (picture,) = bench(tmp_path, edits={STORE: "tl.store(out_ptr + i, x + y)"}).verify().pictures
    assert picture.startswith(b"\x89PNG")


def test_the_tolerance_can_be_stated(tmp_path):
    edits = {STORE: STORE.replace("x + y", "(x + y).to(tl.float16)")}
    says(bench(tmp_path, more='WORKBENCH = {"rtol": 1e-3}', edits=edits).verify(), "passed")


@no_gpu
def test_a_load_past_the_end_fails_although_the_result_is_right(tmp_path):
    says(bench(tmp_path, edits=UNMASKED_LOAD).verify(), "failed", "only by luck", "line 12")


TYPES = """
def inputs():
    for dtype in (torch.bfloat16, torch.float16, torch.float64):
        yield torch.randn(2, 70).to(dtype).unbind()
    for dtype in (torch.int8, torch.uint8, torch.int16, torch.int64):
        yield torch.randint(0, 64, (2, 70), dtype=dtype).unbind()
    yield torch.tensor([2**62 + 1]), torch.tensor([2])
    yield torch.tensor([-torch.inf, torch.nan, 1.0]), torch.ones(3)
    yield torch.tensor(1.0), torch.tensor(2.0)
    yield torch.ones(0), torch.ones(0)
"""


def test_every_type_and_size(tmp_path):
    says(bench(tmp_path, more=TYPES).verify(), "passed", "All 11 cases")


@pytest.mark.parametrize(
    ("case", "wanted"),
    [
        ("torch.tensor([2**62]), torch.tensor([2])", "x + y + 1"),
        ("torch.zeros(2, 9, dtype=torch.int8).unbind()", "x + y - 128"),
        ("torch.ones(2, 9).unbind()", "x + torch.inf"),
        ("torch.ones(2, 9).unbind()", "x + torch.nan"),
        ("torch.tensor([-1e9, -1e9, -1e9, 1]), torch.ones(4)", "x + y + 0.01"),
    ],
)
def test_no_type_or_value_hides_an_error(tmp_path, case, wanted):
    more = f"def inputs(): yield {case}\ndef reference(x, y): return {wanted}"
    says(bench(tmp_path, more=more).verify(), "failed", "of `out`")


def test_a_comparison_that_shows_nothing_says_so(tmp_path):
    more = "N = 9\ndef inputs(): yield torch.full((2, N), torch.nan).unbind()"
    nans = bench(tmp_path, more=more)
    says(nans.verify(), "passed", "shows little")
    says(nans.using(N=0).verify(), "not_measured", "Nothing was compared")


def test_a_nan_in_the_reference_is_not_said_to_be_the_kernels(tmp_path):
    more = "def reference(x, y): return x + torch.nan"
    says(bench(tmp_path, more=more).verify(), "failed", "the kernel has none", "should be nan")


def test_a_result_that_is_returned_is_pointed_out(tmp_path):
    more = "def kernel(x, y, out): return x + y"
    says(bench(tmp_path, more=more).verify(), "failed", "never written", "returned a new tensor")


def test_tensors_in_a_list_are_compared_and_guarded(tmp_path):
    more = """
    TARGET = 0
    def kernel(xs, sizes): add_kernel[(1,)](*xs, xs[TARGET], sizes["x"].numel(), BLOCK)
    def reference(xs, sizes): xs[0].add_(xs[1])
    def inputs(): yield [torch.randn(9), torch.randn(9)], {"x": torch.Size([9])}
    """
    listed = bench(tmp_path, more=more)
    says(listed.verify(), "passed")
    says(listed.using(TARGET=1).verify(), "failed", "The input `xs[1]` was modified")


MANY = """
@triton.jit
def rows_kernel(x_ptr, stride, step, scale, sum_ptr, big_ptr, small_ptr, N: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, N)
    x = tl.load(x_ptr + row * stride + i * step)
    tl.atomic_add(sum_ptr, tl.sum(x) * scale)
    tl.store(big_ptr + row * N + i, x > 0)
    tl.store(small_ptr + row * N + i, x.to(tl.float8e4nv))

def kernel(x, total, scale, mode, positive, small, twice):
    assert mode == "word"
    rows_kernel[(len(x),)](x, *x.stride(), scale, total, positive, small, x.shape[1])
    add_kernel[(1,)](total, total, twice, 1, 32)

def reference(x, total, scale, mode):
    total.add_(x.sum() * scale)
    return total, x > 0, x.to(torch.float8_e4m3fn), 2 * total

def inputs():
    yield torch.rand(16, 5).T + 1, torch.ones(1), 0.5, "word"
    yield (torch.rand(7, 40) + 1)[1:, 3:35:2], torch.ones(1), 2.0, "word"
    yield (torch.rand(16) + 1).expand(3, 16), torch.ones(1), 2.0, "word"
"""


@pytest.mark.skipif(not this_machine().can_run("sm90") and bool(this_machine().gpu), reason="FP8")
def test_strides_numbers_an_operand_in_place_and_several_outputs_and_launches(tmp_path):
    says(bench(tmp_path, more=MANY).verify(), "passed", "All 3 cases")
    ignoring_strides = MANY.replace("i * step", "i")
    says(bench(tmp_path, more=ignoring_strides).verify(), "failed", "with strides [1, 5]")
    overwriting = MANY.replace("tl.atomic_add(", "tl.store(")
    says(bench(tmp_path, more=overwriting).verify(), "failed", "of `total`")


def test_every_configuration_of_autotune_is_tried(tmp_path):
    says(bench(tmp_path, more=TUNED).verify(), "passed", "under 2 of `autotune`'s")
    only_small = {"tl.program_id(0) * BLOCK": "tl.program_id(0) * 32"}
    says(bench(tmp_path, TRITON, TUNED, only_small).verify(), "failed", "With BLOCK=128")


def test_files_beside_it_are_imported_and_quoted(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/__init__.py").write_text("from .adding import kernel")
    (tmp_path / "parts/adding.py").write_text(TRITON.replace("x + y, mask", "x + z, mask"))
    (tmp_path / "colorsys.py").write_text("raise SystemExit('nobody imports this')")
    (tmp_path / "size.txt").write_text("100")
    more = "from parts import kernel\nprint('size', open('size.txt').read())"
    report = bench(tmp_path, more=more).verify()
    says(report, "failed", "line 14 of parts/adding.py")
    assert report.output == "size 100\n"
    assert not list(tmp_path.rglob("__pycache__"))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("import ctypes; ctypes.string_at(0)", "Your code's process crashed"),
        ("while True: pass", "Your code timed out after 2 s"),
    ],
)
def test_a_crash_or_a_hang_is_a_failure_with_its_line(tmp_path, body, words):
    more = f"def kernel(x, y, out):\n    {body}"
    says(bench(tmp_path, more=more, timeout=2).verify(), "failed", words, f"of mine.py: {body}")


@no_gpu
def test_what_is_too_large_to_interpret_is_not_measured(tmp_path):
    more = """
    def inputs():
        for n in (100, 2**21, 2**23, 50):
            yield torch.ones(n), torch.ones(n)
    """
    report = bench(tmp_path, more=more, timeout=5).verify()
    says(report, "not_measured", "2 of 4 cases are right", "Case 2", "Case 3", "cutecamp connect")
    assert report.partly


@no_gpu
def test_a_cute_kernel_is_compiled_but_not_passed(tmp_path):
    report = bench(tmp_path, CUTE).verify(sanitize=True)
    says(report, "not_measured", "has not run", "compute-sanitizer needs a GPU")
    assert not report.partly
    broken = bench(tmp_path, CUTE, edits={"cute.arch.block_idx": "cute.arch.block_index"})
    says(broken.verify(), "failed", "line 12 of mine.py")


@no_gpu
def test_a_library_that_refuses_cpu_tensors_is_no_failure(tmp_path):
    more = """
    import cutecamp_kernels
    def kernel(x, w, out): out.copy_(cutecamp_kernels.linear(x, w))
    def reference(x, w): return x @ w.T
    def inputs(): yield torch.ones(2, 8, 8).half().unbind()
    """
    says(bench(tmp_path, CUTE, more).verify(), "not_measured", "a library that needs a GPU")


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("referense = reference; del reference", "no `reference`. .It has `referense`"),
        ("inputs = [1]", "`inputs` is a `list`"),
        ("def inputs(): return []", "yields no case"),
        ("def inputs(): yield 3", "case 1 is a `int`"),
        ("def reference(x, y): x + y", "returned nothing"),
        ("def reference(x, y): return 1.0", "returned a `float`"),
        ("def kernel(x, y): return x + y", "allocates the outputs"),
        ("def reference(x, y): return x.add_(y)", "changes `x` in place"),
        ("class kernel: pass", "is a class"),
        ("kernel = add_kernel", "needs a grid"),
        ("WORKBENCH = {'tolerance': 1}", "no option 'tolerance'"),
        ("WORKBENCH = {'rtol': float('inf')}", "rtol can't be inf"),
    ],
)
def test_a_file_that_breaks_the_interface_is_unusable(tmp_path, more, words):
    with pytest.raises(InputError, match=words):
        bench(tmp_path, more=more).verify()
