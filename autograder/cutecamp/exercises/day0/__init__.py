"""Day 0: warm-up."""
