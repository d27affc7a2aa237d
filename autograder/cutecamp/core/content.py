"""Where the notebooks and the reference answers are: in a checkout, or inside the wheel."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_SHIPPED = _PACKAGE / "content"

IN_CHECKOUT = not _SHIPPED.is_dir()
ROOT = _PACKAGE.parents[1] if IN_CHECKOUT else _SHIPPED
"""Holds `course/`, `outputs/`, `exercises/` and `solutions/`."""
IN_WHEEL = "cutecamp/content"

_PACKAGES = ("autograder/cutecamp", "course/cutecamp_tools", "solutions/cutecamp_kernels")
_CONTENT = ["course/**/*.ipynb", "exercises/**/*.ipynb", "solutions/**/*.ipynb"]
_CONTENT += ["solutions/answers/**/*.py", "nbgrader_config.py", "pyproject.toml", "LICENSE"]
_CONTENT += ["outputs/**/*"]


def shipped() -> dict[str, Path]:
    """Every file of the wheel, by its name there. The build and a cohort's handout both use it."""
    folders = [ROOT / p if IN_CHECKOUT else _PACKAGE.parent / Path(p).name for p in _PACKAGES]
    found = {p.relative_to(folder.parent): p for folder in folders for p in folder.rglob("*")}
    found |= {IN_WHEEL / p.relative_to(ROOT): p for kind in _CONTENT for p in ROOT.glob(kind)}
    return {
        name.as_posix(): path
        for name, path in sorted(found.items())
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts)
    }


def lab_path(folder: str, lab: str) -> Path:
    """`folder` is `course`, `exercises` or `solutions`."""
    return ROOT / folder / f"day{lab.partition('.')[0]}" / f"{lab}.ipynb"


def module_path(name: str) -> Path | None:
    """The file of one of our own modules, found without importing it."""
    roots = (ROOT / "solutions", ROOT / "course", _PACKAGE.parent)
    if name.partition(".")[0] not in ("answers", "cutecamp", "cutecamp_tools", "cutecamp_kernels"):
        return None
    for root in roots:
        stem = root.joinpath(*name.split("."))
        for path in (stem.with_suffix(".py"), stem / "__init__.py"):
            if path.is_file():
                return path
    return None
