"""The end of lab 3.3: a bug hunt, and a kernel from an empty cell."""
