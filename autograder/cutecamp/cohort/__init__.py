"""An instructor's course folder: releasing, grading and exporting. See docs/cohort.md."""
