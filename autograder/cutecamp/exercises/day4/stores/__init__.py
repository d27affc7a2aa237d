"""Lab 4.3: stores and your own fusion."""
