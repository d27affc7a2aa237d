"""Day 1: layouts and atoms."""
