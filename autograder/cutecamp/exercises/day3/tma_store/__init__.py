"""Lab 3.2: shared memory and the TMA store."""
