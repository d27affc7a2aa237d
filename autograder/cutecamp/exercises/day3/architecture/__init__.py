"""Lab 3.1: the epilogue."""
