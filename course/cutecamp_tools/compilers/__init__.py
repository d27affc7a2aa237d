"""Asking the real CuTe DSL, Triton and PyTorch, on a machine that may have no GPU."""
