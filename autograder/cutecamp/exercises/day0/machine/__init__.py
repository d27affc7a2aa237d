"""Lab 0.1: the machine."""
