"""`make pictures`: the README's two screenshots, of a built book and of a real failing check."""

import io
import shutil
import sys

from PIL import Image
from playwright.sync_api import Page, sync_playwright

from book.building import FOLDER
from cutecamp.core import catalog, grading
from cutecamp.core.answer import Answer, Source, reference_text
from cutecamp.core.content import ROOT
from cutecamp.notebook import card

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
LESSON = "course/day1/1.2-swizzles-and-tensors.html"
EXERCISE = "triton-matmul"
SLIP = ("triton.cdiv(m, block_m) *", "max(m // block_m, 1) *")
"""A grid that rounds down, so that the last rows are never written."""


def lesson(page: Page) -> bytes:
    page.set_viewport_size({"width": 1180, "height": 900})
    page.goto((FOLDER / "html" / LESSON).as_uri())
    explorer = page.locator("#explore-banks")
    explorer.get_by_label("B, bits").fill("2")
    explorer.get_by_label("Column to read").fill("2")
    page.evaluate("document.activeElement.blur()")
    page.locator(".bd-sidebar-primary").evaluate("menu => menu.scrollTop = 0")
    explorer.evaluate("node => node.scrollIntoView({behavior: 'instant', block: 'end'})")
    return page.screenshot(animations="disabled")


def failing_card(page: Page) -> bytes:
    exercise = catalog.exercise(EXERCISE)
    text = reference_text(exercise).replace(*SLIP)
    result = grading.grade(exercise, Answer((Source.from_cell("your answer", text),)))
    if result.status != "failed":
        sys.exit(f"The slip no longer makes `{EXERCISE}` fail. Choose another in {__file__}.")
    page.goto("about:blank")
    style = "width: 840px; padding: 8px; font: 14px sans-serif"
    page.set_content(f'<main style="{style}">{card.html(result)}</main>')
    return page.locator("main").screenshot()


def main() -> None:
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None:
        sys.exit(f"This needs Chromium: none of {', '.join(BROWSERS)} is on the path.")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page(device_scale_factor=1.5)
        for name, take in (("lesson", lesson), ("card", failing_card)):
            path = ROOT / "docs" / f"{name}.png"
            picture = Image.open(io.BytesIO(take(page))).convert("RGB")
            picture.quantize(256, dither=Image.Dither.NONE).save(path, optimize=True)
            print(f"Wrote {path}")


if __name__ == "__main__":
    main()
