"""Every wrong answer here ends by itself: none may hang a shared GPU."""

from functools import partial

from variants import Variant

assemble = partial(Variant, "gemm-assemble")

VARIANTS = [
    assemble(
        "N and M swapped", {"mD.shape[0], mD.shape[1]": "mD.shape[1], mD.shape[0]"}, r"\(M, N, K\)"
    ),
    assemble(
        "nothing stored",
        {"epilogue.store(sD, acc, work, consumer)": "pass"},
        "never written|epilogue.store",
        "any",
    ),
    assemble("no store tail", {"epilogue.store_tail()": "pass"}, "store_tail", "build"),
    assemble(
        "the library's kernel",
        append="from cutecamp_kernels.hopper.gemm import gemm",
        hint="does not allow",
        kind="any",
    ),
    assemble("half of the SMs", {"sm_count())": "sm_count() // 2)"}, "too slow", "speed"),
    assemble("another band height", {"GemmConfig()": "GemmConfig(group_m=4)"}),
]
