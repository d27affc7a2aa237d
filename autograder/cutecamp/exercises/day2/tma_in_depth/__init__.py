"""Lab 2.3: TMA in depth."""
