"""Where the notebooks and the reference answers are: in a checkout, or inside the wheel."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_SHIPPED = _PACKAGE / "content"

IN_CHECKOUT = not _SHIPPED.is_dir()
ROOT = _PACKAGE.parents[1] if IN_CHECKOUT else _SHIPPED
"""Holds `course/`, `exercises/` and `solutions/`."""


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
