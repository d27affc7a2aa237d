import pytest
from hypothesis import settings

from cutecamp.gpu.machine import this_machine

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not this_machine().can_run("sm90"):
        pytest.skip("needs an H100 or H200")


@pytest.fixture(autouse=True)
def own_calibration(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
