"""Running one of `cutecamp.studies`, which may import the reference answers."""

import pkgutil
import sys
from typing import Any

from cutecamp import content
from cutecamp.errors import Failure


def run(task: str) -> Any:
    sys.path.append(str(content.ROOT / "solutions"))
    try:
        return _rounded(pkgutil.resolve_name(task)())
    except ModuleNotFoundError as error:
        if error.name != "answers":
            raise
        raise Failure("it runs reference answers, which a cohort's build leaves out.") from None


def _rounded(value: Any) -> Any:
    """Four figures are more than a timing has, and keep the record small."""
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    return float(f"{value:.4g}") if isinstance(value, float) else value
