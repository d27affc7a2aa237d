"""Models of the hardware, in plain Python. None is a measurement."""
