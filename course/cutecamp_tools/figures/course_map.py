"""The map on the start page."""

from matplotlib.figure import Figure

from cutecamp_tools.figures import style
from cutecamp_tools.figures.boxes import arrow, box, label, sheet

DAYS = {
    "Warm-up": ("The machine", "A matmul\nin Triton", "Tuning and\nprofiling"),
    "Layouts\nand atoms": ("Layout\nalgebra", "Swizzles and\ntensors", "Atoms"),
    "Tiled operations\nand TMA": ("TiledMMA", "TiledCopy\nand TMA", "TMA\nin depth"),
    "The epilogue": ("The epilogue", "Staging and\nTMA store", "Epilogue\npipelines"),
    "Epilogue\nvisitor trees": ("The tree", "Built-in\nnodes", "Your own\nfusion"),
    "The mainloop": ("Warp\nspecialization", "Data flow\nand WGMMA", "mbarrier\npipelines"),
    "Schedulers and\nthe whole kernel": ("Persistent\nscheduling", "Stream-K", "The whole\nkernel"),
}  # fmt: skip
CAPSTONES = (
    "Fused attention",
    "FP8 and\ngrouped GEMM",
    "Into PyTorch",
    "Tiles as\na library",
    "Changing\nCUTLASS itself",
)
WRITTEN = frozenset(
    [f"{day}.{lesson}" for day in range(len(DAYS)) for lesson in (1, 2, 3)]
    + [f"7.{number + 1}" for number in range(len(CAPSTONES))]
)


def draw() -> Figure:
    """A column for each day, and a box for each lesson with its lab."""
    pitch, width = 1.5, 1.36
    figure, axes = sheet(pitch * len(DAYS), 4.75)
    for day, (theme, lessons) in enumerate(DAYS.items()):
        left = day * pitch
        label(axes, (left + width / 2, 0.15), f"Day {day}", font=13)
        label(axes, (left + width / 2, 0.58), theme)
        if day:
            arrow(axes, (left - 0.4, 0.15), (left + 0.26, 0.15))
        for row, title in enumerate(lessons):
            text = f"{day}.{row + 1}\n{title}"
            box(axes, (left, 0.95 + 0.9 * row), (width, 0.8), text, style.BLUE)
    label(axes, (pitch, 4.1), "Day 7", font=13)
    label(axes, (pitch, 4.42), "Capstones, in any order")
    for number, title in enumerate(CAPSTONES, 1):
        box(axes, ((number + 1) * pitch, 3.85), (width, 0.8), f"7.{number}\n{title}", style.GREEN)
    return figure
