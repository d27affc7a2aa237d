"""The figures that day 4 introduces."""
