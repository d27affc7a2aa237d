"""The parts of a GEMM on `mma.sync`, for any GPU of compute capability 8.0 or later."""
