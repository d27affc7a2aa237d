"""The kinds of check that exercise definitions are made of. All of this runs in the grader."""
