"""The explorers. Each has its data from a module here, and a script in `static/explorers/`."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from typing import Any

from book.explorers import banks, layouts, ownership, ring, schedules


@dataclass(frozen=True)
class Explorer:
    name: str
    title: str
    question: str
    """What to find out with it."""
    origin: str
    """Where its numbers come from."""
    data: Callable[[], Any]
    lesson: str
    after: str
    """The id of the lesson's cell that it follows."""
    replaces_slider: bool = False
    """Whether it shows all that the still picture of that cell's slider does."""

    def data_script(self) -> str:
        """A script and not JSON, which a page opened from a file could not fetch."""
        data = json.dumps(self.data(), separators=(",", ":"))
        return f"Explorers.data[{json.dumps(self.name)}] = {data};\n"

    def html(self, root: str = "") -> str:
        scripts = "".join(
            f'<script defer src="{root}_static/explorers/{name}.js"></script>'
            for name in ("kit", f"{self.name}.data", self.name)
        )
        return (
            f'<div class="explorer" id="explore-{self.name}" role="group" '
            f'aria-label="Explorer: {escape(self.title)}">'
            f'<p class="explorer-title"><span>Explore</span> {escape(self.title)}</p>'
            f'<p class="explorer-question">{escape(self.question)}</p>'
            '<div class="explorer-body"><noscript>This needs JavaScript.</noscript></div>'
            f'<p class="explorer-origin">{escape(self.origin)}</p>{scripts}</div>'
        )


ALL = (
    Explorer(
        "layouts",
        "Layouts",
        "Which strides make it row-major, which leave gaps, and which send two coordinates to one "
        "offset? The menu also has the operations of the layout algebra.",
        "Every layout and every offset here was computed by the CuTe DSL.",
        layouts.data,
        lesson="course/day1/1.1-layout-algebra",
        after="ef5448cb",
    ),
    Explorer(
        "banks",
        "Swizzles and banks",
        "Each lane reads from a row of its own. Find the swizzle with which a column takes one "
        "wavefront.",
        "The swizzles are the CuTe DSL's. The wavefronts are counted by the course's model of the "
        "banks.",
        banks.data,
        lesson="course/day1/1.2-swizzles-and-tensors",
        after="318da882",
        replaces_slider=True,
    ),
    Explorer(
        "ownership",
        "Who owns what in a TiledMMA",
        "Follow one thread through A, B and C. What happens to its fragments when you add warps, "
        "and when you add repeats?",
        "From the thread-value layouts of the CuTe DSL's own TiledMMAs, on the 16 × 8 × 16 atom.",
        ownership.data,
        lesson="course/day2/2.1-tiled-mma",
        after="42775409",
        replaces_slider=True,
    ),
    Explorer(
        "ring",
        "The pipeline's ring",
        "You decide who moves next: the producer, the consumer, or a load in flight. No order "
        "breaks the sound protocol. Can you find one that breaks each of the others?",
        "Every state, wait and fault is the pipeline checker's, which is a model of the hardware.",
        ring.data,
        lesson="course/day5/5.3-mbarrier-pipelines",
        after="9fe5835a",
    ),
    Explorer(
        "order",
        "Tile order",
        "A wave reads a panel of A for each of its rows, and a panel of B for each of its columns. "
        "Which height of band needs the fewest?",
        "The library's PersistentScheduler, compiled by the CuTe DSL and run on a CPU. The "
        "megabytes are from the course's model of L2, and are not measured.",
        schedules.orders,
        lesson="course/day6/6.1-persistent-scheduling",
        after="6b0be55e",
        replaces_slider=True,
    ),
    Explorer(
        "stream-k",
        "Stream-K",
        "When do whole tiles leave the most workers idle? How many tiles must be split to mend it?",
        "The library's Partition, compiled by the CuTe DSL and run on a CPU. Time is in K blocks, "
        "and leaves out the fix-up.",
        schedules.partitions,
        lesson="course/day6/6.2-stream-k",
        after="19cfadcc",
        replaces_slider=True,
    ),
)
