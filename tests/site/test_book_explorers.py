"""The explorers, moved in Chromium, show what the course's models work out by other means."""

import ast
import itertools
import json

import pytest

from book import explorers
from book.explorers import ring, schedules
from cutecamp_tools import layouts
from cutecamp_tools.layouts import Layout, Swizzled
from cutecamp_tools.models import banks, k_partitions, tile_orders

pytestmark = pytest.mark.slow
MOVE = """(root, settings) => settings.map(setting => {
    for (const [label, index] of Object.entries(setting)) {
        const input = root.querySelector(`[aria-label="${label}"]`);
        if (input.value == index) continue;
        input.value = index;
        input.dispatchEvent(new Event('input'));
    }
    return root.querySelector('.status').textContent;
})"""


def move(explorer, *settings):
    """Sets controls by their values' positions, and gives the status after each setting."""
    return explorer.evaluate(MOVE, list(settings))


def labels(drawing):
    return drawing.locator("text").all_text_contents()


def test_every_control_works_from_the_keyboard(visit):
    page = visit("explorers.html")
    for name in (explorer.name for explorer in explorers.ALL):
        explorer = page.locator(f"#explore-{name}")
        controls, drawings = explorer.locator("input, select"), explorer.locator(".drawings")
        for place in reversed(range(controls.count())):
            seen = set()
            for key in ("Home", "End"):
                controls.nth(place).press(key)
                seen.add(drawings.evaluate("node => node.parentElement.innerHTML"))
            assert len(seen) == 2, (name, place)


def test_layouts(visit):
    explorer = visit("explorers.html").locator("#explore-layouts")
    [status] = move(explorer, {"Stride down": 0, "Stride across": 2})
    assert "cosize 15. Some indices share an offset. It leaves gaps." in status
    for operation in range(explorer.locator("select").first.locator("option").count()):
        move(explorer, {"Operation": operation})
        shape, stride = map(
            ast.literal_eval, explorer.locator(".spelling b").inner_text().split(":")
        )
        table = layouts.table(Layout(shape, stride))
        if operation == 2:  # A composition is drawn as one row.
            table = table.T
        assert labels(explorer.locator("svg").first) == list(map(str, table.ravel()))


def test_banks(visit):
    explorer = visit("explorers.html").locator("#explore-banks")
    swizzles = [(0, 3, 3), (3, 3, 3), (2, 3, 3), (3, 3, 4), (3, 2, 4), (4, 1, 4), (5, 0, 5)]
    outcomes = set()
    for (number, tile), swizzle in itertools.product(
        enumerate(explorers.banks.TILES.values()), swizzles
    ):
        rows, columns, itemsize, width = tile
        setting = dict(zip(("B, bits", "M, base", "S, shift"), swizzle, strict=True))
        [status] = move(explorer, {"Tile": number, "Column to read": 1} | setting)
        table = layouts.table(Swizzled(swizzle, 0, Layout((rows, columns), (columns, 1))))
        if swizzle[0] and 2 ** swizzle[1] * itemsize < width:
            expected = "tears"
        else:
            expected = f": {banks.wavefronts(table[:, width // itemsize] * itemsize, width)} wave"
        assert expected in status, (tile, swizzle)
        outcomes.add(expected)
    assert {"tears", ": 1 wave", ": 2 wave", ": 8 wave", ": 32 wave"} <= outcomes
    assert "not allowed" in move(explorer, {"S, shift": 2})[0]


def test_ownership(visit):
    """The PTX manual: lane 5 has rows 1 and 9, columns 2 and 3, of its warp's 16 × 8 of C."""
    explorer = visit("explorers.html").locator("#explore-ownership")
    tile = explorer.locator("svg g").last.locator("rect")
    for first, (top, left) in enumerate([(16, 0), (0, 8)]):
        move(explorer, {"Number first along": first, "Thread": 0})
        for row, column in itertools.product((1, 9), (2, 3)):
            tile.nth(16 * (top + row) + left + column).click()
            assert move(explorer, {})[0].startswith("Thread 37 is lane 5 of warp 1.")
    assert "16 values of A, 4 of B and 8 of C" in move(explorer, {"Repeats along M": 1})[0]


def test_the_ring_ends_as_the_checker_says(visit):
    explorer = visit("explorers.html").locator("#explore-ring")
    endings = ["Finished", "overwrite", "barrier misuse", "early read", "deadlock"]
    for number, (protocol, ending) in enumerate(zip(ring.PROTOCOLS, endings, strict=True)):
        for stages in range(len(ring.STAGES)):
            move(explorer, {"Protocol": number, "Stages": stages})
            follow = explorer.get_by_text("checker's schedule")
            follow.evaluate("button => { for (let i = 0; i < 60; i++) button.click() }")
            assert ending in move(explorer, {})[0], protocol


def test_the_reader_schedules_the_ring(visit):
    explorer = visit("explorers.html").locator("#explore-ring")
    producer, consumer, landing = (explorer.locator(".moves button").nth(n) for n in range(3))
    for _ in range(3):
        producer.press("Enter")
    assert "loading" in labels(explorer) and "blocked" in consumer.inner_text()
    landing.press("Enter")
    consumer.press("Enter")
    consumer.press("Enter")
    assert "being read" in labels(explorer)
    explorer.get_by_text("Undo").click()
    assert "landed" in labels(explorer)


def test_tile_order(visit):
    explorer = visit("explorers.html").locator("#explore-order")
    for (output, (m, n)), height in itertools.product(enumerate(schedules.OUTPUTS), (0, 2, 5)):
        wave = tile_orders.bands(m // 256, n // 256, schedules.HEIGHTS[height])[66:132]
        rows, columns = (len(set(axis)) for axis in zip(*wave, strict=True))
        [status] = move(explorer, {"Output": output, "Height of a band": height, "Wave": 1})
        assert f"{rows} of A and {columns} of B" in status


def test_stream_k(visit):
    page = visit("explorers.html")
    cases = page.evaluate("JSON.stringify(Explorers.data['stream-k'].cases)")
    for sizes, rules in json.loads(cases).items():
        tiles, workers = map(int, sizes.split(","))
        for case in rules.values():
            model = k_partitions.stream_k(tiles, schedules.K_BLOCKS, workers, case["streamed"])
            assert case["pieces"] == [list(map(list, pieces)) for pieces in model]
    [status] = move(page.locator("#explore-stream-k"), {"Tiles": 8, "Workers": 2})
    assert status.startswith("27 K blocks of time, against 36")
    assert "5 tiles streamed, and 3 split" in status
