"""Hatch build hook: ships the notebooks and reference answers where `core.content` looks."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SHIPPED = (
    "course/**/*.ipynb",
    "exercises/**/*.ipynb",
    "solutions/**/*.ipynb",
    "solutions/answers/**/*.py",
    "nbgrader_config.py",
)


class WheelContent(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # It reads the checkout itself.
            return
        root = Path(self.root)
        for path in sorted(path for pattern in SHIPPED for path in root.glob(pattern)):
            name = path.relative_to(root)
            if not any(part.startswith(".") for part in name.parts):
                build_data["force_include"][str(path)] = f"cutecamp/content/{name.as_posix()}"
