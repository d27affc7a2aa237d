"""Lab 8.1: reductions at memory speed."""
