"""Attention's forward pass as one warp-specialized Hopper kernel. Start at `kernel`."""
