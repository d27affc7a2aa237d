"""A reader's view of the book. Screenshots are left in the tests' temporary folders."""

import re

import pytest

from book import contents

pytestmark = pytest.mark.slow
LESSON = "course/day1/1.2-swizzles-and-tensors.html"
TOO_WIDE = """() => {
    const scrolls = node => !node.matches('article') && (
        getComputedStyle(node).overflowX === 'auto' || scrolls(node.parentElement));
    return [...document.querySelectorAll('article :is(p, code, img, table, pre, svg, dt, select)')]
        .filter(node => node.getBoundingClientRect().right > innerWidth + 1 && !scrolls(node))
        .map(node => node.outerHTML.slice(0, 120));
}"""


def brightness(locator, style):
    colour = locator.evaluate(f"node => getComputedStyle(node).{style}")
    return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3


def test_nothing_is_cut_off_on_a_phone(visit, tmp_path):
    """A lesson from each day, and each other kind of page."""
    pages = [day.lessons[:3][-1] for day in contents.days()]
    pages += [contents.start(), *contents.reference()]
    names = [f"{page.name}.html" for page in pages] + ["README.html", "docs/figures.html"]
    lab = LESSON.replace("course", "exercises")
    page = visit("index.html", phone=True)
    for name in ["index.html", "api.html", "explorers.html", lab, *names]:
        page.goto(name)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
        assert page.evaluate(TOO_WIDE) == [], name
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)"), name
    page.goto(LESSON)
    page.screenshot(path=tmp_path / "phone.png")


def test_a_phone_reaches_a_lesson_through_the_menu(visit):
    page = visit("index.html", phone=True)
    page.locator(".bd-header-article .primary-toggle").tap()
    page.locator(f".bd-docs-nav a[href='{LESSON}']").tap()
    page.wait_for_url(f"**/{LESSON}")
    assert page.locator("article h1").inner_text().startswith("1.2")


def test_search_finds_the_lesson(visit):
    page = visit("search.html?q=swizzles")
    page.get_by_text("Search finished").wait_for()
    links = page.locator("#search-results li > a").evaluate_all("all => all.map(a => a.href)")
    assert any(LESSON in link for link in links[:3])


def test_an_answer_is_folded_until_it_is_asked_for(visit):
    answer = visit(LESSON).locator("article details").first
    assert not answer.locator("p").first.is_visible()
    answer.locator("summary").press("Enter")
    assert answer.locator("p").first.is_visible()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_formulas_and_pictures_can_be_read(visit, scheme, tmp_path):
    page = visit("course/day1/1.1-layout-algebra.html", color_scheme=scheme)
    paper = brightness(page.locator("body"), "backgroundColor")
    assert (paper > 128) == (scheme == "light")
    for ink, style in (("article h2 + p", "color"), (".formula path", "fill")):
        assert abs(brightness(page.locator(ink).first, style) - paper) > 150
    page.goto("course/day6/6.2-stream-k.html")
    source = page.locator(".text_html:has(.highlight)").first
    assert source.evaluate("node => getComputedStyle(node).backgroundColor") == "rgba(0, 0, 0, 0)"
    assert abs(brightness(source.locator(".k").first, "color") - paper) > 90
    page.goto("index.html")
    picture = page.locator("article img").first
    assert brightness(picture, "backgroundColor") == 255
    assert picture.evaluate("node => getComputedStyle(node).filter") == "none"
    page.screenshot(path=tmp_path / f"{scheme}.png")


def test_a_picture_can_be_enlarged(visit):
    page = visit("index.html", phone=True)
    picture = page.locator("article img").first
    picture.tap()
    enlarged = page.locator("dialog.enlarged img")
    assert enlarged.bounding_box()["width"] == picture.evaluate("node => node.naturalWidth") > 375
    page.keyboard.press("Escape")
    enlarged.wait_for(state="detached")


def test_a_laptop_shows_whole_lines_and_the_pages_place_in_the_menu(visit):
    page = visit("index.html")
    page.goto("course/day8/8.1-reductions-at-memory-speed.html")
    cut_off = page.locator(".cell pre").evaluate_all(
        """all => all.filter(pre => pre.scrollWidth > pre.clientWidth).map(pre => pre.innerText)"""
    )
    for text in cut_off:
        assert text.startswith("%%") and max(map(len, text.splitlines())) > 100, text
    assert 0 < page.locator(".bd-docs-nav a.current").bounding_box()["y"] < 800
