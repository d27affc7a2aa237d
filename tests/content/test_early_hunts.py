"""The evidence of days 1 to 3's bug hunts, and what lesson 1.4 says of `vector-add`."""

import importlib
import re
import shutil

import pytest
from cutlass.cutlass_dsl import CuTeDSL

from cutecamp.core import catalog, content
from cutecamp.gpu import measuring
from cutecamp.gpu.machine import this_machine

pytestmark = pytest.mark.slow


@pytest.fixture
def studies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(content.ROOT / "solutions")
    return lambda lab: importlib.import_module(f"cutecamp.exercises.{lab}.studies")


@pytest.mark.parametrize(("alignment", "loads"), [(2, ["b16"] * 16), (16, ["v4.b32"] * 2)])
def test_the_promise_decides_the_loads_of_vector_add(studies, alignment, loads):
    ptx = studies("day1.without_helpers").compiled_add(alignment, "--keep-ptx").__ptx__
    assert re.findall(r"ld\.global\.(\S+)", ptx) == loads


@pytest.mark.parametrize(
    ("lab", "launches"),
    [
        ("day1.without_helpers", lambda study: [study.faulty_launch("cpu")]),
        ("day2.unaided", lambda study: [study.faulty_launch("cpu")]),
        ("day3.unaided", lambda study: study.launches("cpu", side=64).values()),
    ],
    ids=["day1", "day2", "day3"],
)
def test_a_study_compiles_and_lacks_only_a_gpu(studies, lab, launches, monkeypatch):
    monkeypatch.setenv("CUTE_DSL_ARCH", "sm_90a")
    monkeypatch.setattr(CuTeDSL._get_dsl().envar, "arch", "sm_90a")
    for launch in launches(studies(lab)):
        with pytest.raises(ValueError, match="must be on cuda"):
            launch()


def measured(hunt, tool):
    study = catalog.study(f"{hunt}-report")
    if not (shutil.which(tool) and this_machine().can_run(study.needs)):
        pytest.skip(f"needs {tool} and {study.needs}")
    return measuring.run(study, this_machine().gpu)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("hunt", "said"),
    [("hunt-scale-columns", "Invalid __global__"), ("hunt-two-products", "Race reported")],
)
def test_the_sanitizer_sees_the_fault_and_names_its_file(hunt, said):
    report = measured(hunt, "compute-sanitizer")["report"]
    assert said in report
    assert f"{hunt.replace('-', '_')}.py" in report


@pytest.mark.gpu
def test_the_profile_shows_local_memory_in_the_faulty_kernel_alone():
    found = measured("hunt-scale-rows", "ncu")
    stores = [one["metrics"]["smsp__sass_inst_executed_op_local_st.sum"] for one in found.values()]
    assert stores[0] > stores[1] == 0
