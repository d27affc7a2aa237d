"""`torch.compile` in a study, where other workers may want the GPU."""

from typing import Any

import torch
from torch._inductor import config
from torch._inductor.compile_fx import compile_fx, compile_fx_inner

from cutecamp.worker import job


def inductor(graph: torch.fx.GraphModule, inputs: list[Any]) -> Any:
    """The default back end, but it lends out the GPU while it writes and compiles its kernels.

    It tunes them in their first call, when the GPU is this worker's again.
    """
    config.compile_threads = 1  # A pool of processes takes longer to start than it saves.
    return compile_fx(graph, inputs, inner_compile=_off_gpu)


def _off_gpu(*arguments: Any, **options: Any) -> Any:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()  # A backward pass is compiled just after its forward pass ran.
    with job.off_gpu():
        return compile_fx_inner(*arguments, **options)
