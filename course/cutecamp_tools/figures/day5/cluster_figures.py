"""Pictures for lesson 5.2: a matrix descriptor, WGMMAs in flight, and multicast."""

from matplotlib.figure import Figure

from cutecamp_tools.figures import style
from cutecamp_tools.figures.boxes import box, label, sheet, tint

MAX_CLUSTER = 8
TURNAROUND = 0.3
"""From the end of a wait to the next WGMMA's start, in K blocks. A round number, not measured."""

_FIELDS = (  # Name, lowest bit, bits, colour.
    ("mode", 62, 2, style.PURPLE),
    ("base\noffset", 49, 3, style.GREY),
    ("stride offset", 32, 14, style.ORANGE),
    ("leading offset", 16, 14, style.GREEN),
    ("start address", 0, 14, style.BLUE),
)
_SWIZZLES = ("none", "128 B", "64 B", "32 B")


def descriptor(value: int) -> Figure:
    """The fields of a WGMMA matrix descriptor, highest bit first."""
    if not 0 <= value < 2**64:
        raise ValueError(f"A matrix descriptor has 64 bits, so it can't be {value}.")
    width, left = 0.15, 0.3
    figure, axes = sheet(left + 64 * width, 1.65)
    colours = {low + i: colour for _, low, bits, colour in _FIELDS for i in range(bits)}
    for bit in range(64):
        corner = (left + (63 - bit) * width, 0.65)
        box(axes, corner, (width, 0.3), str(value >> bit & 1), colours.get(bit, "white"), font=8)
    for name, low, bits, _ in _FIELDS:
        middle, field = left + (64 - low - bits / 2) * width, value >> low & (2**bits - 1)
        meaning = f"\n{16 * field:,} bytes" if bits == 14 else ""
        if name == "mode":
            meaning = f"\n{_SWIZZLES[field]}"
        label(axes, (middle, 0.33), name)
        label(axes, (middle, 1.3), f"{field}{meaning}")
        label(axes, (left + (63.5 - low) * width, 0.57), str(low), font=7)
    return figure


def in_flight(k_blocks: int = 6) -> Figure:
    """A model of the tensor cores, which run one group at a time. No load is ever late."""
    cases = {
        "one consumer, wait_group(0)": (1, 0),
        "one consumer, wait_group(1)": (1, 1),
        "two consumers, wait_group(0)": (2, 0),
    }
    figure, axes = style.canvas(9.5, 2.3)
    for row, (consumers, pending) in enumerate(cases.values()):
        ends: list[list[float]] = [[] for _ in range(consumers)]
        free = 0.0
        for k in range(k_blocks):
            for consumer, mine in enumerate(ends):
                issued = mine[k - 1 - pending] + TURNAROUND if k > pending else 0.0
                start = max(issued, free)
                free = start + 1 / consumers
                mine.append(free)
                colour = tint((style.ORANGE, style.SKY)[consumer], 0.7)
                axes.barh(row, free - start, 0.7, start, color=colour, edgecolor="white")
                axes.text((start + free) / 2, row, str(k), ha="center", va="center", size=9)
    axes.set_yticks(range(len(cases)), list(cases))
    axes.invert_yaxis()
    axes.set_xlabel("time on the tensor cores, in K blocks (a model)")
    return figure


def multicast(cluster: tuple[int, int], rank: int) -> Figure:
    """The slices that one block asks for, and the blocks that receive them."""
    height, width = cluster
    if min(cluster) < 1 or height * width > MAX_CLUSTER:
        raise ValueError(f"A cluster has 1 to {MAX_CLUSTER} blocks, not {height} × {width}.")
    if not 0 <= rank < height * width:
        raise ValueError(f"A {height} × {width} cluster has no block of rank {rank}.")
    y, x = divmod(rank, height)
    left, top, wide, tall = 1.5, 1.15, 1.7, 1.0
    figure, axes = sheet(left + wide * width, top + tall * height + 0.05)
    label(axes, (0.5, top - 0.2), "A")
    label(axes, (left - 0.2, 0.45), "B")
    for row in range(height):
        for column in range(width):
            sender = row + height * column
            colour = style.ORANGE if sender == rank else "white"
            corner = (0.0, top + tall * (row + column / width))
            box(axes, corner, (1.0, tall / width), f"by {sender}", colour, font=9)
            colour = style.BLUE if sender == rank else "white"
            corner = (left + wide * (column + row / height), 0.05)
            box(axes, corner, (wide / height, 0.8), f"by {sender}", colour, font=9)

            across, down = left + wide * column, top + tall * row
            colour = style.YELLOW if sender == rank else style.PALE
            box(axes, (across, down), (wide, tall), "", colour)
            label(axes, (across + wide / 2, down + 0.25), f"rank {sender}: ({row}, {column})")
            if row == x:
                box(axes, (across + 0.15, down + 0.5), (0.65, 0.35), "gets A", style.ORANGE, 9)
            if column == y:
                box(axes, (across + 0.9, down + 0.5), (0.65, 0.35), "gets B", style.BLUE, 9)
    return figure
