"""Lesson 7.5 has a measurement, and no lab."""

from cutecamp.core.exercise import Study
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day7.changing_cutlass import studies

STUDIES = [
    Study(
        name="cutlass-cpp",
        task=studies.compare,
        language="cute",
        needs="sm90",
    ),
]
