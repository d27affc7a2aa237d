"""Lab 7.1: fused attention."""
