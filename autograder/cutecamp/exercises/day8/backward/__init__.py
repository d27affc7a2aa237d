"""Lab 8.3: attention's backward pass."""
