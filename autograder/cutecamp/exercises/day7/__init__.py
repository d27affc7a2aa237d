"""Day 7: capstones."""
