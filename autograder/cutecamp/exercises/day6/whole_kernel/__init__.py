"""Lab 6.3: the whole kernel."""
