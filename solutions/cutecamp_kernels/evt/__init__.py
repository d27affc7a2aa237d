"""Epilogue visitor trees: say what happens to A·Bᵀ on its way out, and get one kernel."""

from cutecamp_kernels.evt.activations import gelu_tanh, relu, silu
from cutecamp_kernels.evt.compute import Compute
from cutecamp_kernels.evt.context import Context, Reduce
from cutecamp_kernels.evt.frontend import gemm
from cutecamp_kernels.evt.loads import (
    AccFetch,
    AuxLoad,
    ColBroadcast,
    Coordinate,
    RowBroadcast,
    ScalarBroadcast,
    SrcFetch,
)
from cutecamp_kernels.evt.node import Node
from cutecamp_kernels.evt.signature import Signature
from cutecamp_kernels.evt.stores import (
    AuxStore,
    ColReduction,
    GatedStore,
    RowReduction,
    ScalarReduction,
)
from cutecamp_kernels.evt.tree import Tree

__all__ = [
    "AccFetch",
    "AuxLoad",
    "AuxStore",
    "ColBroadcast",
    "ColReduction",
    "Compute",
    "Context",
    "Coordinate",
    "GatedStore",
    "Node",
    "Reduce",
    "RowBroadcast",
    "RowReduction",
    "ScalarBroadcast",
    "ScalarReduction",
    "Signature",
    "SrcFetch",
    "Tree",
    "gelu_tanh",
    "gemm",
    "relu",
    "silu",
]
