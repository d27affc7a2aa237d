"""The figures that day 3 introduces."""
