import os
import shutil

import pytest
from hypothesis import settings

from cutecamp.gpu.machine import this_machine

BROWSERS = ("chromium", "chromium-browser", "google-chrome")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not this_machine().can_run("sm90"):
        pytest.skip("needs an H100 or H200")


@pytest.fixture(autouse=True)
def own_calibration(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


@pytest.fixture(scope="module")
def chromium():
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"needs Chromium: none of {', '.join(BROWSERS)} is on the path")
    return program
