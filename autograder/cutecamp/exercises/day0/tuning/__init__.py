"""Lab 0.3: tuning and profiling."""
