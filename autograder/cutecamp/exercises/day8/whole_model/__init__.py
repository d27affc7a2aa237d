"""Lab 8.4: the whole model."""
