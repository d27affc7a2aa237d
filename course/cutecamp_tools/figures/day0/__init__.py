"""The figures that day 0 introduces."""
