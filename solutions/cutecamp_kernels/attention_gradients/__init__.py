"""Attention's backward pass on Hopper. Start at `kernel`."""
