"""Lab 6.1: persistent scheduling."""
