"""Canvas's and Moodle's bulk downloads."""

import zipfile
from types import SimpleNamespace

import pytest

from cutecamp.cohort import importing
from cutecamp.cohort.roster import Student
from cutecamp.errors import InputError

STUDENTS = [
    Student("bng", last_name="Ng, Bo", lms_user_id="31"),
    Student("zoe", "Zoë", "O'Brien"),
    Student("li1", "Wei", "Li", lms_user_id="71"),
    Student("li2", "Wei", "Li", lms_user_id="72"),
]


@pytest.fixture
def unpack(tmp_path):
    root = tmp_path / "submitted"
    course = SimpleNamespace(state=tmp_path, path=lambda _, day, student: root / student / day)

    def unpack(files):
        with zipfile.ZipFile(tmp_path / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in files.items():
                archive.writestr(name, text)
        outcome = importing.unpack(course, "day0", tmp_path / "all.zip", STUDENTS)
        return outcome, sorted(str(p.relative_to(root)) for p in root.rglob("*") if p.is_file())

    return unpack


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("ngbo_31_900_lab_1_2_x-1.ipynb", "bng/day0/lab_1_2_x-1.ipynb"),
        ("submissions/31_900_lab.ipynb", "bng/day0/lab.ipynb"),
        ("obrienzoë_55_901_lab.ipynb", "zoe/day0/lab.ipynb"),
        ("liwei_72_text.html", "li2/day0/text.html"),
        ("Zoë O'Brien_12_assignsubmission_file/sub/lab.ipynb", "zoe/day0/sub/lab.ipynb"),
        ("Bo Ng_13_assignsubmission_file_/lab.ipynb", "bng/day0/lab.ipynb"),
        ("Wei Li_71_assignsubmission_file_lab.ipynb", "li1/day0/lab.ipynb"),
        ("ngbo_31_900_timestamp.txt", "bng/day0/ngbo_31_900_timestamp.txt"),
    ],
)
def test_a_file_reaches_its_owner_s_folder(unpack, name, place):
    outcome, files = unpack({name: "{}"})
    assert (files, outcome.left) == ([place], [])


def test_a_file_of_doubtful_owner_is_named_and_left(unpack):
    doubtful = ["Wei Li_5_assignsubmission_file/a.ipynb", "ngbo_99_1_a.ipynb", "notes.txt"]
    outcome, files = unpack(dict.fromkeys([*doubtful, "liwei_LATE_71_2_a.ipynb"], "{}"))
    assert [problem.partition(": ")[0] for problem in outcome.left] == doubtful
    assert (files, outcome.late) == (["li1/day0/.marked-late", "li1/day0/a.ipynb"], ["li1"])


def test_a_second_download_overwrites_nothing(unpack):
    unpack({"ngbo_31_1_a.ipynb": "first"})
    assert unpack({"ngbo_31_1_a.ipynb": "first"})[0].unchanged == ["bng"]
    unpack({"ngbo_31_2_a.ipynb": "later"})
    outcome, files = unpack({"ngbo_31_2_a.ipynb": "later"})
    assert (outcome.added, files) == ([], ["bng/day0/a.ipynb", "bng/day0/attempt2/a.ipynb"])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Bo Ng_1_assignsubmission_file/../../a.ipynb", "outside the folder"),
        ("Bo Ng_1_assignsubmission_file_../zoe/a.ipynb", "out of its folder"),
        ("/ngbo_31_2_a.ipynb", "outside the folder"),
        ("ngbo_31_2_big.ipynb", "past the limits"),
    ],
)
def test_a_bad_archive_changes_nothing(unpack, tmp_path, monkeypatch, name, cause):
    monkeypatch.setattr(importing, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match=cause):
        unpack({"liwei_71_1_a.ipynb": "{}", name: " " * (2000 if "big" in name else 2)})
    assert [path.name for path in tmp_path.iterdir()] == ["all.zip"]
