"""The thread-value layouts of TiledMMAs, as (size, stride) pairs."""

import itertools
from typing import Any

import cutlass.cute as cute
from cutlass import Float16, Float32
from cutlass.cute.nvgpu import warp

from cutecamp_tools import layouts
from cutecamp_tools.models.ownership import traced


def _case(warps_m: int, warps_n: int, repeats_m: int, repeats_n: int, first: str) -> dict[str, Any]:
    warps = (warps_m, warps_n, 1)
    stride = (1, warps_m, 0) if first == "M" else (warps_n, 1, 0)
    tile = (16 * warps_m * repeats_m, 8 * warps_n * repeats_n, 16)
    op = warp.MmaF16BF16Op(Float16, Float32, (16, 8, 16))
    mma = cute.make_tiled_mma(op, cute.make_layout(warps, stride=stride), tile)
    case: dict[str, Any] = {
        "code": f"make_tiled_mma(op, make_layout({warps}, stride={stride}), {tile})",
        "tile": tile,
    }
    for operand in "ABC":
        layout = layouts.plain(getattr(mma, f"tv_layout_{operand}_tiled"))
        case[operand] = [layouts.leaves(mode) for mode in layouts.modes(layout)]
    return case


def data() -> dict[str, Any]:
    choices = itertools.product((1, 2), (1, 2, 4), (1, 2), (1, 2), "MN")
    return traced(lambda: {",".join(map(str, choice)): _case(*choice) for choice in choices})
