"""Lab 7.4: tiles as a library."""
