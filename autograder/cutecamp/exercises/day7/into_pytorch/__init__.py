"""Lab 7.3: into PyTorch."""
