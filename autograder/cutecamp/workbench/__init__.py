"""The grader's tools for a kernel that is no exercise. `cutecamp.Workbench` is the way in."""
