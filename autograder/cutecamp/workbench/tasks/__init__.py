"""The workbench's side of a worker. These modules import PyTorch, and run the user's code."""
