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


class InputError(Exception):
    """A command was given something that it can't use. The message names it."""
