"""Every wrong answer here ends by itself: none may hang a shared GPU."""

from functools import partial

from variants import Variant

gemm = partial(Variant, "gemm-cp-async")

WAIT = "cute.arch.cp_async_wait_group(stages - 2)"
BARRIER = "        cute.arch.sync_threads()\n        ahead"

VARIANTS = [
    gemm("no commit", {"cute.arch.cp_async_commit_group()": "pass"}, "[Cc]ommit|race", "any"),
    gemm("no wait", {WAIT: "pass"}, "wait|landed|race", "any"),
    gemm("no barrier", {BARRIER: "        ahead"}, "barrier|landed|race", "any"),
    gemm("always stage 0", {"k % stages]": "0]"}, "lives in stage|race"),
    gemm("a tile skipped", {"k + stages - 1": "k + stages"}, "lives in stage|landed|race"),
    gemm(
        "threads down the columns",
        {"stride=(across, 1)": "stride=(1, config.threads // across)"},
        "too slow",
        "speed",
    ),
    gemm("two stages", {"stages=3": "stages=2"}),
]
