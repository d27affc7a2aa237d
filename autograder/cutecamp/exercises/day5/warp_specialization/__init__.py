"""Lab 5.1: warp specialization."""
