"""Lab 7.2: FP8 and grouped GEMM."""
