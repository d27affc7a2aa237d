"""Builds the web book. docs/site.md describes it."""
