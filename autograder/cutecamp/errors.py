"""The ways in which a check or a command ends early."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Picture = Callable[[], "Figure"]
"""Drawn only where there is a screen to show it on."""


class Failure(Exception):
    """The answer is wrong. The message is written for the learner."""

    def __init__(self, message: str, picture: Picture | None = None) -> None:
        super().__init__(message)
        self.picture = picture


class NotMeasured(Exception):
    """This machine can't tell, at least not now. Neither a pass nor a failure."""


class MachineFault(NotMeasured):
    """The machine let the run down, so it is worth another try.

    `if_repeated` is for a fault that the answer may have caused: it fails so if it does so again.
    """

    def __init__(self, message: str, if_repeated: str | None = None) -> None:
        super().__init__(message)
        self.if_repeated = if_repeated


class InputError(Exception):
    """A command was given something that it can't use. The message names it."""

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of a traceback."""
        return [f"Stopped. {self}"]
