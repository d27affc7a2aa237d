"""A TMA descriptor as plain numbers, and a model of where a load puts each element.

Call `describe` inside a `@cute.jit` function. The `Descriptor` that it returns outlives the trace.
The trace must aim at Hopper: on another card, run it by `cute.compile` with `--gpu-arch sm_90a`.

    @cute.jit
    def look(mA: cute.Tensor):
        smem_layout = cute.make_ordered_layout((8, 32), order=(1, 0))
        display(tma_figures.draw_load(tma.describe(mA, smem_layout), corner=(32, 8)))
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cutecamp_tools import layouts

CHUNK = 16
"""Bytes. TMA aligns to chunks, and a swizzle moves them whole."""
SWIZZLES = (0, 32, 64, 128)
OUTSIDE = -1


@dataclass(frozen=True)
class Descriptor:
    """The fields of a `CUtensorMap`, but for the address. Dimension 0 is the contiguous one."""

    itemsize: int
    dims: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes, from dimension 1 on."""
    box: tuple[int, ...]
    swizzle: int = 0
    """The bytes that it spans."""

    def __post_init__(self) -> None:
        if not len(self.dims) == len(self.box) == len(self.strides) + 1:
            raise ValueError("Give a size and a box side for each dimension, and one stride fewer.")
        if min(*self.dims, *self.box) < 1:
            raise ValueError(f"Sizes must be positive: got {self.dims} and a box of {self.box}.")
        if self.swizzle not in SWIZZLES:
            raise ValueError(f"The swizzle is one of {SWIZZLES} bytes, not {self.swizzle}.")


def describe(tensor: Any, smem_layout: Any) -> Descriptor:
    """The descriptor that the DSL makes to load tiles of `tensor` into `smem_layout`.

    The tensor's sizes must be static, so that they can be read. It is described as if they were
    not, like a kernel's argument: of a static tensor the DSL may fuse two modes into one.
    """
    import cutlass
    import cutlass.cute as cute
    from cutlass.cute.nvgpu import cpasync

    whole = layouts.plain(tensor.layout)
    shape, stride = layouts.flatten(whole.shape), layouts.flatten(whole.stride)
    if len(shape) != len(layouts.modes(whole)):
        raise ValueError(f"Flatten the tensor first: {whole} has nested modes.")
    hidden = cute.make_layout(
        tuple(map(cutlass.Int64, shape)),
        stride=tuple(1 if step == 1 else cutlass.Int64(step) for step in stride),
    )
    pointer = cute.make_ptr(tensor.element_type, 0, cutlass.AddressSpace.gmem, assumed_align=CHUNK)
    atom, _ = cpasync.make_tiled_tma_atom(
        cpasync.CopyBulkTensorTileG2SOp(),
        cute.make_tensor(pointer, hidden),
        smem_layout,
        cute.product_each(smem_layout.shape),
    )
    # The atom's type has a basis such as (64,32):(1@1,1@0): the box, and the mode along each side.
    text = re.sub(r",\(([\d@]+)\)", r",\1", str(atom.type))  # A fifth side has its own brackets.
    basis = re.search(r'tma_gbasis = <"\(([\d,]+)\):\(((?:1@\d,?)+)\)">', text)
    if basis is None:
        raise ValueError(f"The sides of this box are not plain modes of the tensor: {atom.type}")
    box = tuple(map(int, basis[1].split(",")))
    first, *others = order = [int(mode) for mode in re.findall(r"@(\d)", basis[2])]
    if stride[first] != 1:
        raise ValueError(
            f"Shared memory runs along mode {first}, and the tensor {whole} does not. TMA can't "
            "transpose: the same mode must be contiguous in both."
        )
    itemsize = tensor.element_type.width // 8
    bits = smem_layout.inner.num_bits if hasattr(smem_layout, "inner") else 0
    return Descriptor(
        itemsize,
        dims=tuple(shape[mode] for mode in order),
        strides=tuple(stride[mode] * itemsize for mode in others),
        box=box,
        swizzle=SWIZZLES[bits],
    )


def landing_order(descriptor: Descriptor) -> NDArray[np.int64]:
    """For each element of shared memory, in order of address, its index in the box."""
    itemsize, swizzle = descriptor.itemsize, descriptor.swizzle
    row_bytes = descriptor.box[0] * itemsize
    if row_bytes % CHUNK or swizzle not in (0, row_bytes):
        raise ValueError(
            f"A row of this box is {row_bytes} bytes. The model needs a multiple of {CHUNK}, and "
            "with a swizzle, exactly its span."
        )
    in_bytes = layouts.Layout(int(np.prod(descriptor.box)), itemsize)
    places = layouts.offsets(layouts.Swizzled((SWIZZLES.index(swizzle), 4, 3), 0, in_bytes))
    return np.argsort(places)


def sources(descriptor: Descriptor, corner: Sequence[int]) -> NDArray[np.int64]:
    """For each element of shared memory, in order of address, where a load finds it.

    That is a byte offset from the tensor's address, or `OUTSIDE` where TMA writes a zero.
    `corner` is in elements, with dimension 0 first.
    """
    if len(corner) != len(descriptor.dims):
        raise ValueError(f"The corner {corner} must have {len(descriptor.dims)} coordinates.")
    within = np.unravel_index(landing_order(descriptor), descriptor.box, order="F")
    coordinates = np.transpose(within) + corner
    inside = ((coordinates >= 0) & (coordinates < descriptor.dims)).all(axis=1)
    return np.where(inside, coordinates @ (descriptor.itemsize, *descriptor.strides), OUTSIDE)
