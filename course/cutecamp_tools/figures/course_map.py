"""The map on the start page."""

from matplotlib.figure import Figure

from cutecamp_tools.figures import style
from cutecamp_tools.figures.boxes import arrow, box, label, sheet

DAYS = {
    "Warm-up": ("The machine", "A matmul\nin Triton", "Tuning and\nprofiling", "The\nworkbench"),
    "Layouts\nand atoms": (
        "Layout\nalgebra", "Swizzles and\ntensors", "Atoms", "Without\nthe helpers",
    ),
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
TRANSFORMER = (
    "Reductions at\nmemory speed",
    "Decoding",
    "Attention's\nbackward pass",
    "The whole\nmodel",
)
OPTIONAL = {
    7: ("Capstones, in any order", CAPSTONES, style.GREEN),
    8: ("A transformer on\nyour own kernels", TRANSFORMER, style.ORANGE),
}
WRITTEN = frozenset(
    [f"{day}.{i + 1}" for day, titles in enumerate(DAYS.values()) for i in range(len(titles))]
    + [f"{day}.{i + 1}" for day, (_, titles, _) in OPTIONAL.items() for i in range(len(titles))]
)


def draw() -> Figure:
    """A column for each day, and a box for each lesson with its lab."""
    pitch, width = 1.5, 1.36
    figure, axes = sheet(pitch * len(DAYS), 6.6)
    for day, (theme, lessons) in enumerate(DAYS.items()):
        left = day * pitch
        label(axes, (left + width / 2, 0.15), f"Day {day}", font=13)
        label(axes, (left + width / 2, 0.58), theme)
        if day:
            arrow(axes, (left - 0.4, 0.15), (left + 0.26, 0.15))
        for row, title in enumerate(lessons):
            text = f"{day}.{row + 1}\n{title}"
            box(axes, (left, 0.95 + 0.9 * row), (width, 0.8), text, style.BLUE)
    for row, (day, (theme, titles, colour)) in enumerate(OPTIONAL.items()):
        top = 4.75 + 0.95 * row
        label(axes, (pitch, top + 0.17), f"Day {day}, optional", font=13)
        label(axes, (pitch, top + 0.55), theme)
        for number, title in enumerate(titles, 1):
            box(axes, ((number + 1) * pitch, top), (width, 0.8), f"{day}.{number}\n{title}", colour)
    return figure
