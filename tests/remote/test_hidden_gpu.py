"""A real GPU, hidden from the client and shown again by `--via`."""

import json
import os
import subprocess
import sys

import pytest

from cutecamp.core import catalog
from cutecamp.core.answer import reference_text

pytestmark = [pytest.mark.gpu, pytest.mark.slow]

VIA = f"env CUDA_VISIBLE_DEVICES={os.environ.get('CUDA_VISIBLE_DEVICES', '0')}"


def client(*arguments, **variables):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""} | variables
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True).stdout


def test_a_hopper_kernel_is_graded_only_through_the_link(tmp_path):
    (answer := tmp_path / "answer.py").write_text(
        reference_text(catalog.exercise("gemm-tma-wgmma"))
    )

    def checks(*options):
        said = client(
            "-m", "cutecamp", "check", "--json", "--exercise=gemm-tma-wgmma", answer, *options
        )
        return {check["kind"]: check for check in json.loads(said)["exercises"][0]["checks"]}

    assert checks()["correct"]["status"] == "not_measured"
    found = checks("--via", VIA)
    assert (found["correct"]["status"], found["build"]["status"]) == ("passed", "passed")
    # A timing on a busy card is not measured, but only the far end can find it busy.
    assert "cuBLAS" in found["speed"]["message"] or "busy" in found["speed"]["message"]


def test_a_cell_sees_the_gpu_only_through_the_link():
    code = """
from pathlib import Path
from cutecamp.core.answer import Source
from cutecamp.remote.host import Host
cell = Source("this cell", "import torch; print(torch.ones(3, device='cuda').sum().item())")
print(*Host(Path()).cell([cell], "sm90", False)[0])
"""
    assert client("-c", code).startswith("Not run")
    assert client("-c", code, CUTECAMP_VIA=VIA).strip() == "3.0"
