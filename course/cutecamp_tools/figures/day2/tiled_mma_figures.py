"""A TiledMMA with sliders. Every picture is drawn from the DSL's own object."""

from typing import Any

import cutlass.cute as cute
import ipywidgets
from cutlass import Float16, Float32
from cutlass.cute.nvgpu import warp

from cutecamp_tools.figures import style
from cutecamp_tools.figures.day1 import ownership_figures
from cutecamp_tools.models import ownership

WARP = 32


def explore() -> Any:
    """Sliders for the warps, the atoms of each warp, and the thread to follow."""

    def slider(description: str, value: int, low: int, high: int) -> Any:
        return ipywidgets.IntSlider(
            value,
            min=low,
            max=high,
            description=description,
            continuous_update=False,
            style={"description_width": "9em"},
        )

    warps_m, warps_n = slider("warps along M", 1, 1, 2), slider("warps along N", 4, 1, 4)
    repeats_m, repeats_n = slider("repeats along M", 1, 1, 2), slider("repeats along N", 1, 1, 2)
    thread = slider("thread", 37, 0, 4 * WARP - 1)
    n_first = ipywidgets.Checkbox(description="number the warps along N first")
    code, image = ipywidgets.HTML(), ipywidgets.Image(format="png")
    image.layout.align_self = "flex-start"

    def redraw(_: object = None) -> None:
        warps = (warps_m.value, warps_n.value, 1)
        thread.max = WARP * warps[0] * warps[1] - 1
        stride = (warps[1], 1, 0) if n_first.value else (1, warps[0], 0)
        tile = (16 * warps[0] * repeats_m.value, 8 * warps[1] * repeats_n.value, 16)

        def picture() -> bytes:
            op = warp.MmaF16BF16Op(Float16, Float32, (16, 8, 16))
            mma = cute.make_tiled_mma(op, cute.make_layout(warps, stride=stride), tile)
            return style.png(ownership_figures.draw_mma(mma, thread.value))

        image.value = ownership.traced(picture)
        code.value = (
            f"<code>cute.make_tiled_mma(op, cute.make_layout({warps}, stride={stride}), "
            f"permutation_mnk={tile})</code>"
        )

    rows = ((warps_m, warps_n), (repeats_m, repeats_n), (thread, n_first))
    for row in rows:
        for control in row:
            control.observe(redraw, "value")
    redraw()
    return ipywidgets.VBox([*map(ipywidgets.HBox, rows), code, image])
