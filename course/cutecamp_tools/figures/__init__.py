"""Drawings: what every day uses, and a folder for each day."""
