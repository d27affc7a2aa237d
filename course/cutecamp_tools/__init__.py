"""Figures and CPU models that the lessons and the checks share."""
