"""The end of lab 2.3: a bug hunt, and a kernel from an empty cell."""
