"""Hatch build hook: the wheel holds what `core.content.shipped` lists, as a handout does."""

import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class WheelContent(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # It reads the checkout itself.
            return
        content = runpy.run_path(str(Path(self.root, "autograder/cutecamp/core/content.py")))
        build_data["force_include"] |= {str(p): name for name, p in content["shipped"]().items()}
