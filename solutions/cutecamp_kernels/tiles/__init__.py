"""A small tile library for Hopper: shared and register tiles, their operations, and a template."""
