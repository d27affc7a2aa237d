"""The map on the start page."""

from matplotlib.figure import Figure

from cutecamp_tools import style
from cutecamp_tools.boxes import arrow, box, label, sheet

DAYS = {
    "Warm-up": ("The machine", "A matmul\nin Triton", "Tuning and\nprofiling"),
    "Layouts\nand atoms": ("Layout\nalgebra", "Swizzles and\ntensors", "Atoms"),
    "Tiled operations\nand TMA": ("TiledMMA", "TiledCopy\nand TMA", "TMA\nin depth"),
    "The epilogue": ("The epilogue", "Staging and\nTMA store", "Epilogue\npipelines"),
    "Epilogue\nvisitor trees": ("The tree", "Built-in\nnodes", "Your own\nfusion"),
    "The mainloop": ("Warp\nspecialization", "Data flow\nand WGMMA", "mbarrier\npipelines"),
    "Schedulers and\nthe whole kernel": ("Persistent\nscheduling", "Stream-K", "The whole\nkernel"),
    "Capstones": ("Fused\nattention", "FP8, grouped\nGEMM", "PyTorch, tiles,\nC++"),
}  # fmt: skip
WRITTEN = frozenset(f"{day}.{lesson}" for day in range(7) for lesson in (1, 2, 3))


def draw() -> Figure:
    """A column for each day, with the lessons that exist in colour."""
    pitch, width = 1.4, 1.26
    figure, axes = sheet(pitch * len(DAYS), 4.1)
    for day, (theme, lessons) in enumerate(DAYS.items()):
        left = day * pitch
        label(axes, (left + width / 2, 0.15), f"Day {day}", font=13)
        label(axes, (left + width / 2, 0.58), theme)
        if day:
            arrow(axes, (left - 0.4, 0.15), (left + 0.26, 0.15))
        for row, title in enumerate(lessons):
            number = f"{day}.{row + 1}"
            colour = style.BLUE if number in WRITTEN else "white"
            heading = "7.3 to 7.5" if number == "7.3" else number
            box(axes, (left, 0.95 + 0.9 * row), (width, 0.8), f"{heading}\n{title}", colour)
    for left, text, colour in (
        (0, "a lesson and a lab", style.BLUE),
        (2, "not yet written", "white"),
    ):
        box(axes, (left, 3.8), (0.25, 0.2), colour=colour)
        label(axes, (left + 0.35, 3.9), text, "left")
    return figure
