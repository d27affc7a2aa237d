"""Lab 0.2: a matmul in Triton."""
