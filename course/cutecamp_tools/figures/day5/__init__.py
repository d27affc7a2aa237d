"""The figures that day 5 introduces."""
