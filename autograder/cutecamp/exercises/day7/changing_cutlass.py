"""Lesson 7.5 has a measurement, and no lab."""

from cutecamp.exercise import Study

STUDIES = [
    Study(
        name="cutlass-cpp",
        task="cutecamp.studies.cutlass_cpp:compare",
        language="cute",
        needs="sm90",
    ),
]
