"""The figures that day 1 introduces."""
