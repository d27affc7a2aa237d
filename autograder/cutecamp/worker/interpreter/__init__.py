"""Triton without a GPU: one worker both compiles a launch for an H100 and interprets it.

Triton's own switch, `TRITON_INTERPRET`, makes every kernel one that can't be compiled. So it stays
off, and `execution` hands each launch to the interpreter instead. This package and
`cutecamp_tools.compilers.triton_internals` hold all that depends on Triton's internals.
"""
