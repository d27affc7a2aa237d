"""Reference GPU kernels in the CuTe DSL. This package needs nothing else from the course."""

from cutecamp_kernels import _host_bfloat16
from cutecamp_kernels._attention import attention
from cutecamp_kernels._linear import linear

__all__ = ["attention", "linear"]

_host_bfloat16.install()
