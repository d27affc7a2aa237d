"""The figures that day 2 introduces."""
