"""Lab 4.1: the tree."""
