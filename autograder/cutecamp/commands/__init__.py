"""One module for each command of `cutecamp.cli` that has work of its own."""
