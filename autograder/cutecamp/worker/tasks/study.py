"""Running one of a lab's studies, which may import the reference answers."""

import pkgutil
import sys
from typing import Any

import torch

from cutecamp.core import content
from cutecamp.errors import Failure
from cutecamp.worker import job


def prepare(task: str) -> None:
    """All that needs no quiet GPU."""
    sys.path.append(str(content.ROOT / "solutions"))
    try:
        pkgutil.resolve_name(task)
    except ImportError as error:
        if not (error.name or "").startswith(("answers", "cutecamp_kernels")):
            raise
        raise Failure("it runs reference answers, which a cohort's build leaves out.") from None
    job.compile_off_gpu()  # The study may have imported the other compiler.
    square = torch.randn(8, 8, device="cuda").half()
    (square @ square).cpu()  # Starts CUDA and loads cuBLAS.


def run(task: str) -> Any:
    return _rounded(pkgutil.resolve_name(task)())


def _rounded(value: Any) -> Any:
    """Four figures are more than a timing has, and keep the record small."""
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    return float(f"{value:.4g}") if isinstance(value, float) else value
