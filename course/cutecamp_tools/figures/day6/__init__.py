"""The figures that day 6 introduces."""
