"""Reference GPU kernels in the CuTe DSL. This package needs nothing else from the course."""

from importlib.util import find_spec

# A cohort's handout leaves an operator out until the labs whose answers it holds are released.
if find_spec("cutecamp_kernels._attention"):
    from cutecamp_kernels._attention import attention
if find_spec("cutecamp_kernels._linear"):
    from cutecamp_kernels._linear import linear
if find_spec("cutecamp_kernels._cross_entropy"):
    from cutecamp_kernels._cross_entropy import cross_entropy
if find_spec("cutecamp_kernels._rms_norm"):
    from cutecamp_kernels._rms_norm import rms_norm
if find_spec("cutecamp_kernels._swiglu"):
    from cutecamp_kernels._swiglu import swiglu

__all__ = ["attention", "cross_entropy", "linear", "rms_norm", "swiglu"]
