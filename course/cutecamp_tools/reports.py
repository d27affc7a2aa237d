"""The reports of NVIDIA's tools, as a lab prints them."""

import re

_MANGLED = re.compile(r"\bkernel_cutlass_(\w+?_kernel)_\w+")


def with_short_names(report: str) -> str:
    """The DSL spells every argument's type into a kernel's name, which then fills several lines."""
    return _MANGLED.sub(r"\1", report)
