"""The figures that day 8 introduces."""
