"""Lesson 7.5's C++: its build cache, its caller, and the parts of it that run on a CPU.

The GEMMs themselves are compiled by the lesson's test, and checked on a GPU by its study.
"""

import ctypes
import shutil

import nbformat
import numpy as np
import pytest
import torch

from cutecamp.core import content
from cutecamp.lessons.kernel import complaints, execute
from cutecamp.storage import fingerprint
from cutecamp_kernels.cpp import compiling
from cutecamp_kernels.cpp.calling import CppGemm

pytestmark = pytest.mark.slow

needs_the_extra = pytest.mark.skipif(bool(compiling.missing()), reason="needs the `cpp` extra")
SMALL = """
#include "answer.cuh"
extern "C" __attribute__((visibility("default"))) int answer() { return ANSWER; }
"""


@pytest.fixture(scope="module")
def on_host():
    return ctypes.CDLL(compiling.build(compiling.SOURCES / "on_host.cu"))


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "answer.cuh").write_text("#define ANSWER 1\n")
    (tmp_path / "small.cu").write_text(SMALL)
    return tmp_path / "small.cu"


@needs_the_extra
def test_the_functor_caps(on_host):
    x = np.array([-1e30, -50, -1, 0, 0.5, 7, 50, 1e30], np.float32)
    capped = x.copy()
    on_host.cap_fragment(capped.ctypes, ctypes.c_float(20))
    np.testing.assert_allclose(capped, 20 * np.tanh(x / 20), rtol=1e-6)


@needs_the_extra
@pytest.mark.parametrize(("bands", "band", "length"), [(1, 1, 1), (3, 2, 5), (4, 8, 3)])
def test_the_snake_visits_every_place_and_never_jumps_along(on_host, bands, band, length):
    places = np.zeros((bands * band * length, 2), np.int32)
    on_host.snake_order(places.ctypes, len(places), band, length)
    assert sorted(map(tuple, places)) == list(np.ndindex(bands * band, length))
    assert (np.abs(np.diff(places[:, 1])) <= 1).all()


@needs_the_extra
def test_a_build_is_kept_until_a_header_changes(source):
    first = compiling.build(source)
    made = first.stat().st_mtime_ns
    assert compiling.build(source).stat().st_mtime_ns == made
    source.with_name("answer.cuh").write_text("#define ANSWER 2\n")
    assert [ctypes.CDLL(library).answer() for library in (first, compiling.build(source))] == [1, 2]


@needs_the_extra
def test_only_the_first_error_is_shown_and_nothing_is_cached(source):
    source.write_text('static_assert(false, "the cause");\nstatic_assert(false, "an echo");\n')
    with pytest.raises(compiling.CompileError, match="the cause") as refusal:
        compiling.build(source)
    assert "an echo" not in str(refusal.value)
    assert not list(source.parent.glob("cache/cutecamp/cpp/*.so"))


def zeros(*shape):
    return torch.zeros(shape, dtype=torch.half)


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"b": zeros(8, 24)}, r"b \(N, K\)"),
        ({"bias": zeros(16)}, r"bias \(8,\)"),
        ({"a": zeros(3, 12), "b": zeros(8, 12)}, "multiples of 8"),
        ({"d": zeros(3, 8).float()}, "FP16"),
        ({"a": zeros(16, 3).T}, "contiguous"),
        ({"bias": zeros(9)[1:]}, "aligned"),
        ({"cap": 0.0}, "cap must be positive"),
        ({"band": 3}, "band 1, 2, 4 or 8"),
        ({}, "same GPU"),
    ],
)
def test_bad_operands_never_reach_the_library(changes, rule):
    good = {"a": zeros(3, 16), "b": zeros(8, 16), "d": zeros(3, 8), "bias": zeros(8)}
    with pytest.raises(ValueError, match=rule):
        CppGemm.__new__(CppGemm)(**good | changes)


def test_without_the_extra_a_build_says_how_to_get_it(source, monkeypatch):
    monkeypatch.setattr(compiling, "headers", lambda: None)
    with pytest.raises(compiling.CompileError, match=r"CUTLASS's headers.*make cpp"):
        compiling.build(source)


def test_without_the_extra_the_lesson_still_runs(tmp_path):
    lesson = nbformat.read(content.lab_path("course", "7.5-changing-cutlass"), as_version=4)
    hide = "from cutecamp_kernels.cpp import compiling\ncompiling.headers = lambda: None"
    lesson.cells.insert(0, nbformat.v4.new_code_cell(hide))
    executed = execute(lesson, tmp_path)
    assert complaints(executed) == []
    assert "make cpp" in str([cell.get("outputs") for cell in executed.cells])


def test_the_record_goes_stale_with_a_cpp_source(tmp_path, monkeypatch):
    copy = tmp_path / "solutions/cutecamp_kernels/cpp"
    shutil.copytree(compiling.SOURCES, copy)
    monkeypatch.setattr(content, "ROOT", tmp_path)
    before = fingerprint.of_module("cutecamp.exercises.day7.changing_cutlass.studies")
    with (copy / "snake.cuh").open("a", buffering=1) as file:
        file.write("// A remark.\n")
        assert fingerprint.of_module("cutecamp.exercises.day7.changing_cutlass.studies") == before
        file.write("int more;\n")
        assert fingerprint.of_module("cutecamp.exercises.day7.changing_cutlass.studies") != before
