"""Lab 1.3: atoms."""
