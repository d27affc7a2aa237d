"""Day 2: tiled operations and TMA."""
