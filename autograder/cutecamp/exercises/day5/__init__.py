"""Day 5: the mainloop and its pipelines."""
