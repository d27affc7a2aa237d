"""The card in this machine: what it is, whose turn it is, and how fast the references run on it."""
