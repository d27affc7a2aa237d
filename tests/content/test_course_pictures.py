"""The start page's map is true, and the models behind the lessons' pictures behave."""

import json
import re
from itertools import pairwise
from pathlib import Path

import pytest

from cutecamp_tools.figures import course_map
from cutecamp_tools.figures.day0 import machine_figures
from cutecamp_tools.models import k_loop_timing

COURSE = Path(__file__).parents[2] / "course"
LESSONS = sorted(path.relative_to(COURSE).as_posix() for path in COURSE.glob("day*/*.ipynb"))


def test_the_map_colours_exactly_the_lessons_that_exist():
    assert {Path(name).name.partition("-")[0] for name in LESSONS} == course_map.WRITTEN


def test_the_start_page_links_to_every_lesson_and_its_lab():
    cells = json.loads((COURSE / "start.ipynb").read_bytes())["cells"]
    text = "".join(line for cell in cells for line in cell["source"])
    links = set(re.findall(r"\]\((\S+?\.ipynb)\)", text))
    labs = [name for name in LESSONS if (COURSE.parent / "exercises" / name).is_file()]
    assert links >= {*LESSONS, *(f"../exercises/{name}" for name in labs)}


@pytest.mark.parametrize("stages", range(2, 7))
def test_the_ring_never_overwrites_a_stage_or_reads_it_early(stages):
    steps = k_loop_timing.simulate(stages, tiles=3, k_blocks=5)
    assert all(step.started >= step.requested + k_loop_timing.LATENCY for step in steps)
    assert all(a.released <= b.started for a, b in pairwise(steps))
    assert all(a.released <= b.requested for a, b in zip(steps, steps[stages:], strict=False))


@pytest.mark.parametrize(("stages", "stalls"), [(2, True), (3, False), (4, False)])
def test_three_stages_hide_the_model_latency_as_the_lesson_says(stages, stalls):
    steps = k_loop_timing.simulate(stages, tiles=1, k_blocks=12)
    assert any(b.started > a.released for a, b in pairwise(steps)) == stalls


@pytest.mark.parametrize(("stride", "count"), [(1, 4), (2, 8), (3, 12), (8, 32), (16, 32)])
def test_sectors_fetched_by_a_warp(stride, count):
    caption = machine_figures.sectors(stride).axes[0].texts[0].get_text()
    assert f": {count} sectors" in caption
