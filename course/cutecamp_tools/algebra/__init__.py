"""Three answers of lab 1.1. Its later exercises import them, so that none waits for another."""
