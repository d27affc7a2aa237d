"""What an exercise, an answer and a verdict are, and the grading that joins them."""
