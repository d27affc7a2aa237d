"""Day 8: a transformer on your own kernels."""
