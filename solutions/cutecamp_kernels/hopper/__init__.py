"""A Hopper GEMM made of parts. Start with `protocols.py` and `kernel.py`, and then `gemm.py`."""
