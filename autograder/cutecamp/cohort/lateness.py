"""Late penalties: a share for each day, or whatever nbgrader's plugin says."""

import datetime
import logging
import math
import sys
from collections.abc import Mapping

from jupyter_core.paths import jupyter_config_path
from nbgrader.api import Grade, SubmittedAssignment
from nbgrader.plugins import LateSubmissionPlugin
from nbgrader.preprocessors import AssignLatePenalties
from traitlets import TraitError

from cutecamp.cohort.course import CONFIG_FILE, Course
from cutecamp.errors import InputError

DAY_SECONDS = 24 * 3600


def score_of(grade: Grade) -> float:
    """As nbgrader's `Grade.score`, but with the changes that are not yet committed."""
    base = grade.auto_score if grade.manual_score is None else grade.manual_score
    return 0.0 if base is None else float(base + (grade.extra_credit or 0))


def seconds_late(submission: SubmittedAssignment, came: datetime.datetime | None = None) -> float:
    """After any extension. `came` is for a lab that did not come with the rest of its day."""
    came = came or submission.timestamp
    if came is None or submission.assignment.duedate is None:
        return 0.0
    return max(float((came - submission.duedate).total_seconds()), 0.0)


class Penalties:
    def __init__(self, course: Course) -> None:
        self._per_day = course.settings.late_penalty_per_day
        # These are the places where nbgrader's manual says to keep a plugin's module.
        sys.path += [p for p in (str(course.root), *jupyter_config_path()) if p not in sys.path]
        try:
            step = AssignLatePenalties(config=course.config, log=logging.Logger("", 100))
            step.init_plugin()
        except Exception as error:
            cause = error.__cause__ or error if isinstance(error, TraitError) else repr(error)
            raise InputError(f"Can't load the late-penalty plugin: {cause}") from None
        self._plugin = step.plugin_inst
        is_idle = (
            type(self._plugin) is LateSubmissionPlugin and self._plugin.penalty_method == "none"
        )
        if self._per_day and not is_idle:
            raise InputError(
                f"{CONFIG_FILE} has both `late_penalty_per_day` and another late penalty. Keep one."
            )

    def apply(
        self, submission: SubmittedAssignment, times: Mapping[str, datetime.datetime]
    ) -> None:
        for entry in submission.notebooks:
            penalty = None
            if late := seconds_late(submission, times.get(entry.name)):
                score = sum(map(score_of, entry.grades))
                penalty = self._penalty(submission.student_id, score, late)
                penalty = None if penalty is None else min(max(penalty, 0.0), max(score, 0.0))
            if entry.late_submission_penalty != penalty:
                entry.late_submission_penalty = penalty

    def _penalty(self, student: str, score: float, seconds: float) -> float | None:
        if self._per_day:
            return round(score * self._per_day * math.ceil(seconds / DAY_SECONDS), 2)
        try:
            penalty = self._plugin.late_submission_penalty(student, score, seconds)
            return None if penalty is None else float(penalty)
        except Exception as error:
            raise InputError(f"The late-penalty plugin failed for {student}: {error!r}") from None
