"""The learners' feedback and the instructor's report. The templates escape all text."""
