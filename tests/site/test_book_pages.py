"""The built book, as files."""

import json
import re
from urllib.parse import unquote, urlsplit

import pytest
from bs4 import BeautifulSoup

from book import building, explorers, extension
from book.links import Links
from cutecamp.core.content import ROOT
from cutecamp.errors import InputError
from cutecamp.storage import outputs

pytestmark = pytest.mark.slow
LESSONS = sorted(ROOT.glob("course/day*/*.ipynb"))
LABS = sorted(ROOT.glob("exercises/day*/*.ipynb"))


def page_of(path):
    return path.relative_to(ROOT).with_suffix(".html").as_posix()


def parsed(folder):
    return {
        path.relative_to(folder).as_posix(): BeautifulSoup(path.read_bytes(), "html.parser")
        for path in folder.rglob("*.html")
        if "_static" not in path.parts  # The theme leaves templates there.
    }


@pytest.fixture(scope="module")
def pages(html):
    return parsed(html)


def broken_links(folder, pages):
    """Only a link that the reader follows may lead to another host."""
    ids = {folder / name: {t["id"] for t in page.find_all(id=True)} for name, page in pages.items()}
    for name, page in pages.items():
        for tag in page.find_all(["a", "img", "link", "script", "iframe"]):
            url = urlsplit(link := tag.get("href") or tag.get("src") or "")
            if url.scheme or url.netloc:
                sound = tag.name == "a"
            else:
                target = ((folder / name).parent / unquote(url.path)) if url.path else folder / name
                target = target.resolve()
                sound = target.is_relative_to(folder) and target.is_file()
                sound &= not url.fragment or unquote(url.fragment) in ids.get(target, ())
            if not sound:
                yield f"{name}: {link}"


def test_every_link_leads_somewhere(html, pages):
    assert list(broken_links(html, pages)) == []


def test_broken_links_are_noticed(tmp_path):
    (tmp_path / "a.html").write_text(
        '<a id="top" href="a.html#top"></a><a href="https://example.com"></a><a href="b.html"></a>'
        '<a href="#gone"></a><img src="/a.html"><script src="//example.com/x.js"></script>'
    )
    found = [line.split()[1] for line in broken_links(tmp_path, parsed(tmp_path))]
    assert found == ["b.html", "#gone", "/a.html", "//example.com/x.js"]


def test_the_navigation_reaches_every_page_and_files_lessons_by_day(pages):
    navigation = pages["index.html"].select_one(".bd-docs-nav")
    wanted = [*LABS, *ROOT.glob("course/**/[!.]*.ipynb"), *ROOT.glob("docs/*.md")]
    wanted = {page_of(path) for path in wanted if ".ipynb_checkpoints" not in path.parts}
    assert wanted - {link["href"] for link in navigation.select("a")} == set()
    for lesson in LESSONS:
        caption = navigation.find(href=page_of(lesson)).find_previous(class_="caption-text").text
        assert caption.startswith(f"Day {lesson.name[0]} · "), "The start page must name the day."


def test_lessons_show_their_stored_pictures(pages):
    total = 0
    for lesson in LESSONS:
        replaced = {
            e.after for e in explorers.ALL if e.replaces_slider and e.lesson.endswith(lesson.stem)
        }
        cells = [cell for cell in outputs.filled(lesson)["cells"] if cell["id"] not in replaced]
        stored = [o.get("data", {}) for cell in cells for o in cell.get("outputs", ())]
        count = sum("image/png" in data and "text/html" not in data for data in stored)
        shown = pages[page_of(lesson)].select(".cell_output > img")
        assert len(shown) == count, lesson.name
        assert all(picture["alt"].startswith("A picture") for picture in shown)
        total += count
    assert total


def test_remarks_on_an_output_are_captions(pages):
    lessons = [pages[page_of(lesson)] for lesson in LESSONS]
    captions = [tag.text for page in lessons for tag in page.select(".output-caption")]
    assert {"Recorded", "Shown"} <= {caption.split()[0] for caption in captions}
    for page in lessons:
        for output in page.select(".cell_output"):
            assert "Run the cell" not in output.text
            assert output.text.count("Recorded on") <= 1


def test_no_markup_is_left_as_text(pages):
    for name, page in pages.items():
        for text in page.select_one(".bd-article-container").find_all(string=True):
            if re.search(r"\$\$|\\text|```|:::|\]\(\S+\.(ipynb|md)|\{\.page-links", text):
                assert text.find_parent(["pre", "code", "script"]), f"{name}: {text}"


def test_labs_have_their_starters_and_nothing_more(html, pages):
    for lab in LABS:
        cells = json.loads(lab.read_bytes())["cells"]
        released = {"".join(cell["source"]).strip() for cell in cells}
        shown = {code.text.strip() for code in pages[page_of(lab)].select(".cell_input pre")}
        assert {text for text in released if text.startswith("%%answer")} <= shown <= released
        assert not pages[page_of(lab)].select(".cell_output")
    assert {path.name for path in (html / "solutions").iterdir()} == {"cutecamp_kernels"}
    assert not [path for kind in ("py", "ipynb") for path in html.rglob(f"*.{kind}")]


def test_the_api_page_has_every_public_name(pages):
    import cutecamp_kernels.evt

    for module in (cutecamp_kernels, cutecamp_kernels.evt):
        for name in module.__all__:
            assert pages["api.html"].find(id=f"{module.__name__}.{name}"), name
    for verb in ("verify", "inspect", "race", "profile"):
        assert pages["api.html"].find(id=f"cutecamp.Workbench.{verb}")
    linear = pages["api.html"].find(id="cutecamp_kernels.linear")
    assert "weight" in linear.text and len(linear.find_next_sibling("dd").text) > 100


def test_each_explorer_stands_in_its_lesson(pages):
    for explorer in explorers.ALL:
        assert pages[f"{explorer.lesson}.html"].find(id=f"explore-{explorer.name}")


ANSWER = "../solutions/answers/day1/vector_add.py"


@pytest.mark.parametrize(
    ("markdown", "repository", "expected"),
    [
        ("[a](../course/start.ipynb#6.-It's-C++)", "", "[a](../course/start.ipynb#6-its-c)"),
        ("`kernel[grid](../Makefile)`", "", "`kernel[grid](../Makefile)`"),
        ("[`make`](../Makefile)", "", "[`make`](../Makefile.md)"),
        ("[a](gone.md)", "", "[a](gone.md)"),
        (f"[a]({ANSWER})", "", "a"),
        (f"[a]({ANSWER})", "https://x.test/r", f"[a](https://x.test/r/blob/HEAD/{ANSWER[3:]})"),
    ],
)
def test_links_are_rewritten(markdown, repository, expected):
    links = Links({ROOT / "course/start.ipynb"}, repository)
    assert links.rewritten(markdown, ROOT / "docs/site.md") == expected


def test_a_formula_keeps_its_source_for_screen_readers():
    drawn = BeautifulSoup(extension.formula(r'a < \text{"b"}', inline=True), "html.parser").span
    assert drawn["aria-label"] == r'a < \text{"b"}'
    assert len(drawn.select("svg path")) == 5


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="something other than a book"):
        building.build(tmp_path)
    with pytest.raises(InputError, match="https://"):
        building.build(tmp_path / "new", repository="me/cutecamp")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
