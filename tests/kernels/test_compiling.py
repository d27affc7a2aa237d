"""`CompiledEntry`'s refusals, threads, the choice of architecture and the cache on disk."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import cutlass
import cutlass.cute as cute
import pytest
import torch
from cutlass.cutlass_dsl import CuTeDSL

from cutecamp_kernels import _compiling, _disk_cache, _quick, attention, evt, linear, rms_norm
from cutecamp_kernels.launch import CompiledEntry, TensorType

pytestmark = pytest.mark.slow

gpu = pytest.mark.gpu
MATRIX = TensorType(torch.float32, 2, 1, 16)


@cute.jit
def fill_row(mX, row, value, stream):
    for column in range(mX.shape[1]):
        mX[row, column] = value.to(mX.element_type)


@pytest.fixture(scope="module")
def fill():
    return CompiledEntry(fill_row, [MATRIX, int, float])


@pytest.mark.parametrize(
    ("arguments", "rule"),
    [
        (
            (torch.zeros(8, 8).T, 0, 1.0),
            r"argument 1 must have a stride of .* not strides \(1, 8\)",
        ),
        ((torch.zeros(8, 16)[:, ::2], 0, 1.0), "stride of 1 in mode 1"),
        ((torch.zeros(8, 9)[:, :8], 0, 1.0), r"multiple of 4 \(16 bytes\) in mode 0"),
        ((torch.zeros(8, 12)[:, 1:9], 0, 1.0), "aligned to 16 bytes"),
        ((torch.zeros(8, 8).half(), 0, 1.0), "must be torch.float32 of rank 2"),
        ((torch.zeros(8), 0, 1.0), "of rank 2"),
        ((torch.zeros(1, 8).expand(2**31, 8), 0, 1.0), "fit 32 bits"),
        ((torch._neg_view(torch.zeros(8, 8)), 0, 1.0), "negated"),
        ((torch.zeros(8, 8, device="meta"), 0, 1.0), "must be on cpu, not on meta"),
        ((torch.zeros(8, 8).to_sparse(), 0, 1.0), "dense"),
        ((torch.zeros(8, 8), 0.5, 1.0), "argument 2 must be an integer"),
        ((torch.zeros(8, 8), 2**31, 1.0), "fits 32 bits"),
        ((torch.zeros(8, 8), 0, torch.ones(1)), "argument 3 must be a Python number"),
        ((torch.zeros(8, 8), 0), "takes 3 arguments, not 2"),
    ],
)
def test_an_entry_refuses_what_it_was_not_compiled_for(fill, arguments, rule):
    with pytest.raises(ValueError, match=rule):
        fill(*arguments)


def test_a_mode_of_size_one_may_have_any_stride(fill):
    x = torch.zeros(1, 5)
    fill(x, 0, 2)
    assert x.tolist() == [[2.0] * 5]


def test_an_entry_of_ones_own_can_round_to_bf16():
    x = torch.zeros(1, 1, dtype=torch.bfloat16)
    CompiledEntry(fill_row, [TensorType(x.dtype, 2, 1, 2), int, float])(x, 0, 1.01)
    assert x.item() == torch.tensor(1.01).bfloat16().item()


def test_importing_changes_nothing_in_the_dsl_and_leaves_triton_alone():
    program = """
import inspect, sys, cutlass.cute, cutlass.utils.hopper_helpers
modules = [module for name, module in sys.modules.items() if name.startswith("cutlass")]
classes = [x for module in modules for x in vars(module).values() if inspect.isclass(x)]
def functions():
    return [{k: v for k, v in vars(x).items() if inspect.isfunction(v)} for x in modules + classes]
before = functions()
import cutecamp_kernels.evt
assert all(old.items() <= new.items() for old, new in zip(before, functions()))
assert "triton" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_threads_may_compile_at_once():
    def scaled(factor):
        a, out = torch.ones(8, 8).half(), torch.empty(8, 8)
        evt.gemm(evt.Tree(evt.Compute(lambda x: x * factor), evt.AccFetch()), a, a, out)
        return out.unique().item()

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(scaled, [1.0, 2.0, 3.0])) == [8.0, 16.0, 24.0]


@gpu
def test_threads_may_make_their_first_calls_at_once(tmp_path, monkeypatch):
    monkeypatch.setenv("CUTECAMP_CACHE_DIR", str(tmp_path))
    x = torch.randn(1, 1, 64, 64, dtype=torch.float16, device="cuda")
    calls = [partial(attention, x, x, x, scale=0.37), partial(linear, x, x[0, 0].T, None, "relu")]
    calls = [*calls, partial(rms_norm, x)] * 2
    with ThreadPoolExecutor(len(calls)) as threads:
        results = [future.result() for future in list(map(threads.submit, calls))]
    assert all(torch.equal(result, call()) for result, call in zip(results, calls, strict=True))


@pytest.fixture
def mixed_host(tmp_path, monkeypatch):
    """An A100 first, which is what the DSL detects, and then an H100."""
    cards = [
        SimpleNamespace(major=major, minor=0, multi_processor_count=100, uuid=major)
        for major in (8, 9)
    ]
    monkeypatch.setenv("CUTECAMP_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "get_device_properties", cards.__getitem__)
    monkeypatch.setattr(CuTeDSL._get_dsl().envar, "arch", "sm_80")
    caches = _compiling.capability, _disk_cache._machine
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()


@cute.kernel
def clear_kernel(mX):
    mX[0, 0] = cutlass.Float32(0)


def clear(mX, stream):
    clear_kernel(mX).launch(grid=(1, 1, 1), block=(1, 1, 1), stream=stream)


def test_a_kernel_is_compiled_to_run_on_its_own_gpu(mixed_host, tmp_path):
    def build(options):
        return _quick.compile_entry(clear, [MATRIX], f"{options} --keep-ptx --dump-dir {tmp_path}")

    for device, arch in ((1, "sm_90a"), (0, "sm_80")):
        compiled = _disk_cache.kernel(device, ("clear",), build)
        assert f".target {arch}\n" in compiled.__ptx__ and compiled.engine is not None
        assert CuTeDSL._get_dsl().envar.arch == "sm_80"


def test_the_cache_survives_damage_and_deletion(mixed_host, monkeypatch):
    builds = []

    def build(options):
        builds.append(options)
        return _quick.compile_entry(fill_row, [MATRIX, int, float], options)

    def compiles():
        before, x = len(builds), torch.zeros(2, 4)
        _disk_cache.kernel(1, ("fill",), build)(_quick.flatten((x, 1, 3.0)), 0)
        assert x.tolist() == [[0.0] * 4, [3.0] * 4]
        return len(builds) > before

    assert compiles() and not compiles()
    (file,) = _disk_cache.folder().iterdir()
    file.write_bytes(file.read_bytes()[:-100])
    assert compiles() and not compiles()
    monkeypatch.setattr(_disk_cache, "_SOURCES", b"another version of the library")
    assert compiles()
    monkeypatch.setenv("CUTECAMP_CACHE_DIR", str(file))  # No folder can be made there.
    assert compiles()


@gpu
def test_a_second_process_compiles_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("CUTECAMP_CACHE_DIR", str(tmp_path))
    program = """
import sys, torch, cutlass.cute
from cutecamp_kernels import attention, linear, rms_norm
if sys.argv[1] == "second":
    cutlass.cute.compile = None
torch.manual_seed(0)
x = torch.randn(1, 1, 64, 64, dtype=torch.float16, device="cuda")
print(rms_norm(linear(attention(x, x, x), x[0, 0])).tolist())
"""
    runs = ([sys.executable, "-c", program, which] for which in ("first", "second"))
    first, second = map(subprocess.check_output, runs)
    assert first == second
