"""Lesson 7.5 has a measurement, and no lab."""
