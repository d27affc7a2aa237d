"""The causes of compilers' errors, in plain words. `cutecamp.worker.tracebacks` adds the lines."""
