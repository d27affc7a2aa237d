"""Following the Python source of an answer, and of the library parts that it calls."""
