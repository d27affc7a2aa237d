import pytest

from cutecamp.cohort import roster
from cutecamp.cohort.roster import Student
from cutecamp.errors import InputError

ROWS = [("007", "Zoë", "O'Brien, Jr."), ("li.lei", "雷", "李小"), ("7", "", "Müller")]


def table(delimiter=",", header=("id", "first_name", "last_name"), rows=ROWS, newline="\n"):
    return newline.join(delimiter.join(f'"{cell}"' for cell in row) for row in [header, *rows])


def read(tmp_path, data, encoding=None):
    (path := tmp_path / "roster.csv").write_bytes(
        data if isinstance(data, bytes) else data.encode()
    )
    return roster.read(path, encoding).students


@pytest.mark.parametrize(
    "data",
    [
        table(),
        table(newline="\r\n").encode("utf-8-sig"),
        table("\t", newline="\r\n").encode("utf-16"),
        table("\t").encode("utf-16-be"),
        table().encode("utf-32"),
        table(";", newline="\r"),
        table(header=("Student ID", "FIRST NAME", "Surname")),
        f"GPU kernels, spring; section 2\n\n{table(';')}\n;;\n\n",
        table(rows=[ROWS[0], ("", "", ""), *ROWS[1:]]),
        table().replace("ë", "e\u0308"),
    ],
)
def test_every_form_reads_as_the_clean_one(tmp_path, data):
    assert read(tmp_path, data) == [Student(i, first or None, last) for i, first, last in ROWS]


@pytest.mark.parametrize(
    "data",
    [
        'Student,ID,SIS Login ID\n    Points Possible,,\n"Lee, Ann",5120,007',
        'Last Name,Username,Student ID\n"Lee, Ann",007,',
        'Surname,ID number\n"Lee, Ann",007',
        'sep=;\nid;name\n="007";Lee, Ann',
        'id, name\n007, "Lee, Ann"',
    ],
    ids=["canvas", "blackboard", "moodle", "excel", "typed"],
)
def test_other_programs_exports(tmp_path, data):
    assert read(tmp_path, data) == [Student("007", last_name="Lee, Ann")]


def test_a_name_beside_a_surname_is_the_first_name(tmp_path):
    assert read(tmp_path, "id,Name,Surname\nann,Ann,Lee") == [Student("ann", "Ann", "Lee")]


@pytest.mark.parametrize(
    ("name", "encoding"), [("Müller", "cp1252"), ("Петров Анна", "cp1251"), ("李小雷", "gb18030")]
)
def test_another_encoding_must_be_named(tmp_path, name, encoding):
    data = f"id;name\nana;{name}".encode(encoding)
    with pytest.raises(InputError, match="--encoding"):
        read(tmp_path, data)
    assert read(tmp_path, data, encoding) == [Student("ana", last_name=name)]


@pytest.mark.parametrize(
    ("text", "expected", "ignored"),
    [
        (
            "Student,ID,SIS User ID,SIS Login ID,Section,Quiz (7)\n,,,,,Manual Posting\n"
            '    Points Possible,,,,,5\n"Ng, Bo",31,S9,bng,A,\n"Student, Test",40,,9f3c,A,',
            ("bng", "31"),
            ["SIS User ID", "Section", "Quiz (7)"],
        ),
        (
            "OrgDefinedId,Username,Last Name,End-of-Line Indicator\n#0042,#bng,Ng,#",
            ("bng", None),
            ["OrgDefinedId", "End-of-Line Indicator"],
        ),
        (
            "Full Name,SID,Email,Role\nBo Ng,0042,bo@example.org,Student\nCy,,cy@example.org,TA",
            ("0042", None),
            [],
        ),
        (
            "Identifier,Full name,Email address,Status\nParticipant 88,Bo Ng,bo@example.org,",
            ("bo@example.org", "88"),
            ["Status"],
        ),
        (
            "First name,Last name,ID number,Email address\nBo,Ng,,bo@example.org",
            ("bo@example.org", None),
            ["ID number"],
        ),
    ],
    ids=["canvas", "brightspace", "gradescope", "moodle worksheet", "moodle participants"],
)
def test_a_learning_system_s_roster_enrols_only_learners(tmp_path, text, expected, ignored):
    (path := tmp_path / "roster.csv").write_text(text)
    table = roster.read(path)
    assert [(student.id, student.lms_user_id) for student in table.students] == [expected]
    assert table.ignored == ignored


@pytest.mark.parametrize("name", ["", "..", "../up", "a/b", "a\\b", "a b", "-rf", "a+b", "x" * 65])
def test_an_unsafe_id_is_refused_with_its_row(tmp_path, name):
    with pytest.raises(InputError, match=r"row 4: .* not safe as a folder name"):
        read(tmp_path, f"Title\nid,name\nann,Ann\n{name},Bob")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("id\nann\n\nAnn", "row 4: the id 'Ann' duplicates row 2"),
        ('id,name\nann,"Ann\nbob,Bob\n', "row 2: a quotation mark is not closed"),
        ("id,name\n", "no students"),
        ("ann,Ann\nbob,Bob", "no header row"),
        (b"PK\x03\x04", "Save the spreadsheet as CSV"),
    ],
)
def test_other_refusals(tmp_path, data, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, data)
