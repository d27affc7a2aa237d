"""Lab 4.2: built-in nodes."""
