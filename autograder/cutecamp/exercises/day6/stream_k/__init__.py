"""Lab 6.2: Stream-K."""
