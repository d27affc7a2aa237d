"""Every operator's kernels compile for Hopper in silence. `make ends` runs this with other DSLs."""

from functools import partial

import pytest
import torch

from cutecamp_kernels import _sum_of_products, _swiglu
from cutecamp_kernels._quick import compile_entry
from cutecamp_kernels.attention_gradients import calling as gradients
from cutecamp_kernels.attention_gradients.schedule import BackwardConfig
from cutecamp_kernels.fused_attention import calling as attention
from cutecamp_kernels.hopper import gemm
from cutecamp_kernels.launch import CompiledEntry, TensorType
from cutecamp_kernels.layer import residual
from cutecamp_kernels.rows import calling, cross_entropy, rms_norm, rotary, swiglu
from cutecamp_kernels.tuned import entry, gated, gated_gradient
from cutecamp_kernels.tuned.menu import MENU

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]

HALF = torch.bfloat16
MATRIX, VECTOR = TensorType(HALF, 2, 1, 16), TensorType(HALF, 1, 0, 16)
LOSSES = [TensorType(torch.int64, 1, None, 8), TensorType(torch.float32, 1, None, 4)]
SUMS = TensorType(torch.float32, 2, 1, 16)
ROW = calling.configure(4096, 8, 32, 256)
PROGRAMS = {
    "attention": attention.program(HALF, 128, 128, True, 0.1, None, True, False),
    "decoding": attention.program(HALF, 128, 64, False, 0.1, torch.int32, False, True),
    "attention's gradients": gradients.program(HALF, BackwardConfig(128, 0.1), True, None),
    "swiglu": (partial(gated.launch, [*_swiglu._CONFIGS.values()][-1]), [MATRIX] * 6),
    "the gated gradient": (
        gated_gradient.launch,
        [MATRIX, TensorType(HALF, 2, 0, 16), *[MATRIX] * 4],
    ),
    "square waves": _sum_of_products.program(HALF, (1, 0), 2),
    "a product and a residual": (residual.launch, [MATRIX] * 4),
    "rms_norm": (partial(rms_norm.forward, ROW), [MATRIX, VECTOR, MATRIX, float]),
    "rms_norm's gradients": (
        partial(rms_norm.backward, rms_norm.BackwardConfig(**vars(ROW))),
        [MATRIX, MATRIX, VECTOR, MATRIX, VECTOR, SUMS, MATRIX, float],
    ),
    "swiglu's gradients": (partial(swiglu.backward, ROW), [MATRIX] * 5),
    "rotary": (
        partial(rotary.backward, calling.configure(1024, 8, 8, 128)),
        [calling.in_vectors(HALF, rank, 8) for rank in (4, 3, 3, 4)],
    ),
    "cross_entropy": (
        partial(cross_entropy.forward, ROW),
        [MATRIX, *LOSSES, TensorType(torch.float32, 2, 1, 4), int],
    ),
}
INSTRUCTIONS = {
    **dict.fromkeys(("rms_norm", "rms_norm's gradients", "cross_entropy"), "shfl.sync"),
    **dict.fromkeys(("swiglu's gradients", "rotary"), "st.global.v"),
}
BUILDS = {
    **{name: partial(compile_entry, *program) for name, program in PROGRAMS.items()},
    **{
        f"linear, {kernel.design}": partial(
            entry.compile_kernel, kernel, HALF, (1, 1), True, "silu"
        )
        for kernel in MENU
    },
    "a chain of products": partial(
        entry.compile_kernel, MENU[0], HALF, (1, 0), False, None, count=3
    ),
    "an entry": lambda options: CompiledEntry(gemm.gemm, [MATRIX] * 3, options).compiled,
}


@pytest.mark.parametrize("name", BUILDS)
def test_it_compiles_with_no_warning(name, capfd, tmp_path):
    ptx = BUILDS[name](f"--gpu-arch sm_90a --keep-ptx --dump-dir {tmp_path}").__ptx__
    assert INSTRUCTIONS.get(name, "wgmma.mma_async") in ptx
    assert capfd.readouterr().err == ""
