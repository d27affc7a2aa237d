"""Days 1 to 3's hunts and solos: their references, their evidence, and lesson 1.4's claim."""

import importlib
import itertools
import re
import shutil
from types import SimpleNamespace

import nbformat
import numpy as np
import pytest
import torch
from cutlass.cutlass_dsl import CuTeDSL

from cutecamp.checks.compare import judge
from cutecamp.checks.operands import Call
from cutecamp.core import catalog, content
from cutecamp.errors import Failure
from cutecamp.gpu import measuring
from cutecamp.gpu.machine import this_machine
from cutecamp.worker.tasks.tensors import Arguments

pytestmark = pytest.mark.slow


@pytest.fixture
def studies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(content.ROOT / "solutions")
    return lambda lab: importlib.import_module(f"cutecamp.exercises.{lab}.studies")


@pytest.mark.parametrize(("alignment", "loads"), [(2, ["b16"] * 16), (16, ["v4.b32"] * 2)])
def test_the_promise_decides_the_loads_of_vector_add(studies, alignment, loads, tmp_path):
    options = f"--keep-ptx --dump-dir {tmp_path}"
    ptx = studies("day1.without_helpers").compiled_add(alignment, options).__ptx__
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


def rope(x, cos, sin):
    turned = torch.complex(*x.chunk(2, -1)) * torch.complex(cos, sin)[:, None]
    return torch.cat([turned.real, turned.imag], -1)


def causal_conv(x, w):
    return torch.conv1d(x.T, w.T[:, None], padding=3, groups=x.shape[1]).T[: len(x)]


IN_PYTORCH = {
    "hunt-scale-columns": torch.mul,
    "solo-rope": rope,
    "hunt-two-products": lambda a, b, c: (a @ b.T).relu().half().float() @ c.T,
    "solo-causal-conv": causal_conv,
    "hunt-scale-rows": lambda a, b, scale: scale[:, None] * (a @ b.T),
    "solo-scores": lambda q, k, scale: q @ k.mT * scale,
}


@pytest.mark.parametrize("name", IN_PYTORCH)
def test_pytorchs_result_is_accepted_and_one_that_is_slightly_off_is_not(name):
    check, rng = catalog.exercise(name).checks[0], np.random.default_rng(0)
    for case in itertools.islice(check.cases(rng, True), 3):
        call = Call(case, rng)
        arguments = Arguments.receive(call.message(), "cpu")
        [out] = (buffer.view for buffer in arguments.buffers if buffer.role == "out")
        inputs = (x.float() if torch.is_tensor(x) else x for x in arguments.values if x is not out)
        out.copy_(IN_PYTORCH[name](*inputs))
        judge(call, check.reference, [arguments.changed()])
        out *= 1.01
        with pytest.raises(Failure):
            judge(call, check.reference, [arguments.changed()])


MADE_UP_REPORT = {"command": "a command", "report": "a report"}


@pytest.mark.parametrize(
    ("hunt", "data", "shown"),
    [
        ("hunt-scale-columns", MADE_UP_REPORT, "a command\na report"),
        ("hunt-two-products", MADE_UP_REPORT, "a command\na report"),
        ("hunt-scale-rows", {"this kernel": {"metrics": {"a.metric": 1234}}}, r"a.metric +1,234"),
    ],
)
def test_a_lab_shows_its_report_once_there_is_one(hunt, data, shown, capsys):
    lab = nbformat.read(content.lab_path("exercises", catalog.exercise(hunt).lab), as_version=4)
    [cell] = (cell for cell in lab.cells if f'measure("{hunt}-report")' in cell.source)
    exec(cell.source, {"cutecamp": SimpleNamespace(measure={f"{hunt}-report": data}.get)})
    assert re.search(shown, capsys.readouterr().out)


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
