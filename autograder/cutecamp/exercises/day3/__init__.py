"""Day 3: the epilogue."""
