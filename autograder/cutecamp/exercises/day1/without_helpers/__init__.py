"""Lab 1.4: without the helpers."""
