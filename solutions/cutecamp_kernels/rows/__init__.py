"""Kernels that work on one row at a time, as fast as memory allows."""
