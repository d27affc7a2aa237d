"""The rehearsal: an analysis of a CuTe kernel's source that finds slips with no GPU.

It follows where each value comes from and what orders each access, and reaches a verdict. No
tensor has numbers in it, so it cannot produce a kernel's output. See docs/rehearsal.md.
"""
