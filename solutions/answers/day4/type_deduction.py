"""The node that does arithmetic, and the rule that gives its result a type."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cutlass import Float32
from cutlass.cute import TensorSSA

from cutecamp_kernels.evt.context import Context
from cutecamp_kernels.evt.node import Node, require_inputs
from cutecamp_kernels.evt.signature import FP8, TYPES, DType, Signature


@dataclass(frozen=True)
class Compute(Node):
    """`function` of its inputs' fragments, worked out in FP32 and then rounded to `dtype`.

    With no `dtype`, the result has the type that PyTorch would give it.
    """

    function: Callable[..., TensorSSA]
    dtype: DType | None = None

    def deduce(self, signature: Signature, *inputs: DType) -> DType:
        if not inputs:
            raise ValueError("it needs at least one input")
        if self.dtype not in (None, *TYPES):
            raise ValueError("`dtype` must be one of the DSL's FP32, FP16, BF16 and FP8 types")
        require_inputs(self.function, len(inputs))
        return self._result_type(inputs)

    def _result_type(self, inputs: Sequence[DType]) -> DType:
        # About 5 lines.
        ### BEGIN SOLUTION
        if self.dtype is not None:
            return self.dtype
        if any(dtype in FP8 for dtype in inputs):
            raise ValueError("FP8 is too narrow to pass on unasked: give the node a `dtype`")
        return inputs[0] if len(set(inputs)) == 1 else Float32
        ### END SOLUTION

    def visit(self, ctx: Context, state: None, *inputs: TensorSSA) -> TensorSSA:
        # About 2 lines.
        ### BEGIN SOLUTION
        result = self.function(*(values.to(Float32) for values in inputs))
        return result.to(self._result_type([values.dtype for values in inputs]))
        ### END SOLUTION
