"""Three operations that lab 1.1's later exercises import, so that none waits for another."""
