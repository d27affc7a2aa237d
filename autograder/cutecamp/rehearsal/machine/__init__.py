"""Threads, memory and barriers, as the PTX manual orders them."""
