"""The figures that day 7 introduces."""
