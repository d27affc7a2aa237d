"""Lab 8.2: decoding."""
