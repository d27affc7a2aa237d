"""Reference GPU kernels in the CuTe DSL. This package needs nothing else from the course."""

from cutecamp_kernels._linear import linear

__all__ = ["linear"]
