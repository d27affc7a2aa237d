"""The source keeps its shape: imports point one way, and the grader never loads a worker's code."""

import ast
import graphlib
import importlib
import pkgutil
import re
import subprocess
import sys
from collections import Counter
from functools import cache

import pytest

from cutecamp.core import catalog
from cutecamp.core.content import ROOT
from cutecamp.worker.references import address, in_worker, is_name

LAYERS = {"cutecamp": "autograder", "cutecamp_tools": "course", "cutecamp_kernels": "solutions"}
MODULES = {
    ".".join(path.relative_to(ROOT / folder).with_suffix("").parts).removesuffix(".__init__"): path
    for package, folder in LAYERS.items()
    for path in (ROOT / folder / package).rglob("*.py")
}


def statements(node):
    """Every import that can run, those inside functions too."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield node
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from statements(child)


@cache
def imported_by(module):
    found = set()
    for node in statements(ast.parse(MODULES[module].read_bytes())):
        for alias in node.names:
            inside = getattr(node, "module", None)
            name = f"{inside}.{alias.name}" if inside else alias.name
            found.add(name if name in MODULES else inside)
    return found & MODULES.keys()


def test_no_modules_import_each_other_in_a_circle():
    graph = {module: imported_by(module) for module in MODULES}
    try:
        order = list(graphlib.TopologicalSorter(graph).static_order())
    except graphlib.CycleError as error:
        pytest.fail(" ← ".join(error.args[1]))
    assert order.index("cutecamp.errors") < order.index("cutecamp.core.grading")


def test_a_package_imports_only_those_below_it():
    def depth(module):
        return list(LAYERS).index(module.partition(".")[0])

    assert not [(a, b) for a in MODULES for b in imported_by(a) if depth(b) < depth(a)]


def test_no_folder_is_a_long_flat_list():
    counts = Counter(path.parent for path in [*MODULES.values(), *ROOT.glob("tests/**/test_*.py")])
    assert not [folder for folder, count in counts.items() if count > 22]


def test_no_pattern_repeats_a_group_possessively():
    """Debian 12's Python, 3.11.2, matches `(…)*+` wrongly. An atomic group does the same job."""
    texts = {name: path.read_text(encoding="utf-8") for name, path in MODULES.items()}
    assert not [name for name, text in texts.items() if re.search(r"(?<!\\)\)[*+?]\+", text)]


def test_the_catalog_loads_no_compiler_and_no_pytorch():
    code = "import sys; from cutecamp.core import catalog; catalog.exercises(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "cutecamp.exercises.day7.attention.definitions" in loaded
    assert not {"torch", "triton", "cutlass", "cutecamp_kernels"} & set(loaded)


def test_a_task_is_named_without_being_imported():
    with in_worker():
        from nowhere.at_all import tasks

    assert address(tasks.run) == "nowhere.at_all.tasks:run"
    assert pkgutil.resolve_name(address(address)) is address
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("nowhere")


def test_every_study_names_a_function_that_its_fingerprint_covers():
    for study in catalog.studies().values():
        module, _, function = address(study.task).partition(":")
        defined = [getattr(n, "name", "") for n in ast.parse(MODULES[module].read_bytes()).body]
        assert module.endswith("studies")
        assert function in defined, study.name


def test_every_task_that_a_check_names_exists():
    """Some are called only where there is a GPU."""
    checks = [check for exercise in catalog.exercises().values() for check in exercise.checks]
    named = {address(v) for check in checks for v in vars(check).values() if is_name(v)}
    assert "cutecamp.exercises.day6.whole_kernel.tasks:bind" in named
    for module, _, function in (name.partition(":") for name in named):
        assert function in (
            getattr(n, "name", "") for n in ast.parse(MODULES[module].read_bytes()).body
        ), module
