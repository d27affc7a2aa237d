"""Lab 1.1: layout algebra."""
