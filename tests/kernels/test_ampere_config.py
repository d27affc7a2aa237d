import pytest

from cutecamp.core import catalog
from cutecamp.core.answer import reference_text
from cutecamp_kernels.ampere.config import GemmConfig


@pytest.mark.parametrize("exercise_id", ["gemm-mma", "gemm-cp-async"])
def test_a_rung_fits_an_rtx_card(exercise_id):
    lines = reference_text(catalog.exercise(exercise_id)).splitlines()
    (written,) = (line.removeprefix("CONFIG = ") for line in lines if line.startswith("CONFIG = "))
    assert 0 < eval(written, {"GemmConfig": GemmConfig}).shared_bytes <= 99 * 1024


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"tile_k": 48}, "32 or 64"),
        ({"tile_m": 48}, "tile_m must be a multiple of 16 for each of its 2 warps"),
        ({"tile_n": 16, "warps_n": 1, "warps_m": 8}, "32 rows of a copy"),
        ({"stages": 0}, "positive"),
    ],
)
def test_a_configuration_that_cannot_work_is_refused(choices, message):
    with pytest.raises(ValueError, match=message):
        GemmConfig(**choices)
