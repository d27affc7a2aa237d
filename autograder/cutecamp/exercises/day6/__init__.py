"""Day 6: schedulers and the whole kernel."""
