"""The parts of a Hopper GEMM. `gemm.py` wires them together; start reading there."""
