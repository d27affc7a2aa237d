"""What is kept on a learner's disk."""
